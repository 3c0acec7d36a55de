-- Users' triggers. A partition's copy of its parent's counts only if one of the two is disabled.
SELECT t.tableoid, t.oid, t.tgrelid, n.nspname, c.relname, t.tgname, coalesce(t.tgparentid, 0), t.tgenabled IN ('A', 'R')
FROM pg_trigger t JOIN pg_class c ON c.oid = t.tgrelid JOIN pg_namespace n ON n.oid = c.relnamespace
LEFT JOIN pg_trigger parent ON parent.oid = t.tgparentid
WHERE NOT t.tgisinternal AND (parent.oid IS NULL OR (parent.tgenabled = 'D') <> (t.tgenabled = 'D'))
ORDER BY n.nspname, c.relname, t.tgname
