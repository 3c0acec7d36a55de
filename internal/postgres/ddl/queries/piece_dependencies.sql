-- What views and triggers use, which dependencies.sql leaves out. A partition's trigger uses those above it.
SELECT 'pg_class'::regclass::oid, ev_class, refclassid, refobjid
FROM pg_rewrite r JOIN pg_depend ON (classid, objid) = (r.tableoid, r.oid)
WHERE rulename = '_RETURN' AND ev_class >= 16384
UNION
SELECT classid, objid, refclassid, refobjid
FROM pg_trigger t JOIN pg_depend ON (classid, objid) = (t.tableoid, t.oid)
WHERE NOT tgisinternal
UNION
SELECT t.tableoid, t.oid, above.tableoid, above.oid
FROM pg_trigger t, pg_partition_ancestors(t.tgrelid) JOIN pg_trigger above ON above.tgrelid = relid
WHERE NOT t.tgisinternal AND t.tgparentid <> 0 AND above.tgname = t.tgname
