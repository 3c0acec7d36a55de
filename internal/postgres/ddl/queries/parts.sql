-- The parts of the object o, and the sequences that it owns.
SELECT * FROM (
    SELECT tableoid, oid FROM pg_attrdef WHERE adrelid = o.id
    UNION ALL SELECT tableoid, oid FROM pg_constraint WHERE conrelid = o.id
    UNION ALL SELECT tableoid, oid FROM pg_rewrite WHERE ev_class = o.id AND rulename = '_RETURN'
    UNION ALL SELECT o.class, indexrelid FROM pg_index WHERE indrelid = o.id
    UNION ALL SELECT 'pg_type'::regclass::oid, reltype FROM pg_class WHERE oid = o.id
    UNION ALL SELECT classid, objid FROM pg_depend
        WHERE (refclassid, refobjid) = (o.class, o.id) AND refobjsubid > 0 AND deptype IN ('a', 'i') AND classid = refclassid
) of_relation WHERE o.class = 'pg_class'::regclass
UNION ALL
SELECT * FROM (
    SELECT tableoid, oid FROM pg_constraint WHERE conrelid = 0 AND contypid = o.id
    UNION ALL SELECT o.class, typarray FROM pg_type WHERE oid = o.id
    UNION ALL SELECT 'pg_class'::regclass::oid, typrelid FROM pg_type WHERE oid = o.id
) of_type WHERE o.class = 'pg_type'::regclass
UNION ALL
SELECT classid, objid FROM pg_depend
WHERE (refclassid, refobjid) = (o.class, o.id) AND deptype = 'i'
    AND (o.class = 'pg_opclass'::regclass OR o.class = 'pg_type'::regclass AND (SELECT typtype = 'r' FROM pg_type WHERE oid = o.id))
