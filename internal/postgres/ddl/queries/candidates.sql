-- The objects that users made (their ids start at 16384) and the public schema,
-- with the text of each function whose dependencies the server does not record.
SELECT o.*, coalesce(p.prosrc, '')
FROM (/*names*/) o
LEFT JOIN pg_proc p ON o.kind = 'function' AND p.oid = o.id
    AND p.prolang NOT IN (SELECT oid FROM pg_language WHERE lanname IN ('c', 'internal'))
WHERE (o.id >= 16384 OR o.id = 2200) AND o.schema NOT LIKE 'pg\_temp\_%'
ORDER BY o.schema, o.name, o.arguments COLLATE "C", o.kind
