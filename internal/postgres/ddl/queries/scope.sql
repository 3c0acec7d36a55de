-- The wanted objects, all that they use or mention, and the parts of each. It may hold more, but never less.
-- Each step is a look-up in an index, and none goes from an object to its users, who may be thousands.
WITH RECURSIVE scope(class, id) AS (
    SELECT class, id FROM wanted
    UNION
    SELECT next.class, next.id
    FROM scope o,
    LATERAL (SELECT (SELECT min(refobjid) FROM pg_depend WHERE (classid, objid) = (o.class, o.id) AND deptype = 'e') OFFSET 0) e(extension),
    LATERAL (
        SELECT 'pg_extension'::regclass::oid, extension
        UNION ALL
        -- An extension brings whatever its members use, and a foreign key is added once both tables are there.
        SELECT refclassid, refobjid FROM pg_depend
        WHERE (classid, objid) = (o.class, o.id) AND (extension IS NULL OR o.class IN ('pg_class'::regclass, 'pg_type'::regclass))
            AND (o.class <> 'pg_constraint'::regclass OR (SELECT contype <> 'f' FROM pg_constraint WHERE oid = o.id))
        UNION ALL
        SELECT * FROM (/*parts*/) parts
        UNION ALL
        SELECT * FROM (/*mentioned*/) mentioned WHERE o.class = 'pg_proc'::regclass AND extension IS NULL
    ) next(class, id)
    WHERE next.id >= 16384 OR next.id = 2200
)
SELECT class, id FROM scope
