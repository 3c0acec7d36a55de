-- Users' triggers. A partition's copy of its parent's counts only if one of the two is disabled.
SELECT t.tableoid, t.oid, json_build_object('on', t.tgrelid::int8, 'table', json_build_object('schema', n.nspname, 'table', c.relname),
    'name', t.tgname, 'inherited', t.tgparentid <> 0, 'eager', t.tgenabled IN ('A', 'R'))
FROM pg_trigger t JOIN pg_class c ON c.oid = t.tgrelid JOIN pg_namespace n ON n.oid = c.relnamespace
LEFT JOIN pg_trigger parent ON parent.oid = t.tgparentid
WHERE t.oid /*in $2*/ AND NOT t.tgisinternal AND (parent.oid IS NULL OR (parent.tgenabled = 'D') <> (t.tgenabled = 'D'))
ORDER BY n.nspname, c.relname, t.tgname
