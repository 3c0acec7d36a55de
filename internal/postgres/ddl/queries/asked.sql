-- The wanted objects and what they are parts of. A temporary relation is of no use to anyone.
WITH RECURSIVE asked(class, id) AS (
    SELECT class, id FROM wanted
    UNION
    SELECT whole.* FROM asked, LATERAL (
        SELECT refclassid, refobjid FROM pg_depend
        WHERE (classid, objid) = (class, id) AND (deptype = 'i' OR deptype = 'a' AND (
            class IN ('pg_attrdef'::regclass, 'pg_constraint'::regclass, 'pg_rewrite'::regclass)
            OR class = 'pg_class'::regclass AND (SELECT relkind IN ('i', 'I') FROM pg_class WHERE oid = id)))
        OFFSET 0) whole
)
SELECT class, id FROM asked
WHERE class <> 'pg_class'::regclass OR (SELECT relpersistence <> 't' FROM pg_class WHERE oid = id)
