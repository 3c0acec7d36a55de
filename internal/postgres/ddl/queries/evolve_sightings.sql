-- The objects that have one of the names $1, and the triggers of such relations. A trigger's own name stands as its arguments.
SELECT kind, schema, name::text, arguments, class, id,
    kind = 'sequence' AND EXISTS (SELECT FROM pg_depend WHERE (classid, objid) = (class, id) AND deptype IN ('a', 'i'))
FROM (/*names*/) o WHERE name = ANY ($1::name[])
UNION ALL
SELECT 'trigger', nspname, relname::text, tgname::text, t.tableoid, t.oid, false
FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace, LATERAL (SELECT tableoid, oid, tgname FROM pg_trigger WHERE tgrelid = c.oid OFFSET 0) t
WHERE relname = ANY ($1::name[])
