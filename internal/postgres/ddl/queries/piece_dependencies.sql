-- What views and triggers use, which dependencies.sql leaves out. A partition's trigger uses those above it.
SELECT class, id, json_build_object('catalog', used_class::int8, 'id', used::int8)
FROM (
    SELECT 'pg_class'::regclass::oid, ev_class, refclassid, refobjid
    FROM pg_rewrite r, LATERAL (SELECT * FROM pg_depend WHERE (classid, objid) = (r.tableoid, r.oid) OFFSET 0) d
    WHERE rulename = '_RETURN' AND ev_class /*in $2*/ AND ev_class >= 16384
    UNION
    SELECT classid, objid, refclassid, refobjid
    FROM pg_trigger t, LATERAL (SELECT * FROM pg_depend WHERE (classid, objid) = (t.tableoid, t.oid) OFFSET 0) d
    WHERE t.oid /*in $2*/ AND NOT tgisinternal
    UNION
    SELECT t.tableoid, t.oid, above.tableoid, above.oid
    FROM (SELECT tableoid, * FROM pg_trigger WHERE oid /*in $2*/ OFFSET 0) t, pg_partition_ancestors(t.tgrelid),
        LATERAL (SELECT tableoid, oid FROM pg_trigger WHERE (tgrelid, tgname) = (relid, t.tgname) OFFSET 0) above
    WHERE NOT t.tgisinternal AND t.tgparentid <> 0
) u(class, id, used_class, used)
ORDER BY class, id, used_class, used
