-- The objects that users made (their ids start at 16384) and the public schema.
SELECT o.class, o.id, json_build_object('kind', o.kind, 'schema', o.schema, 'name', o.name, 'arguments', o.arguments, 'body', (/*body*/))
FROM (/*names*/) o
WHERE o.id /*in $2*/ AND (o.id >= 16384 OR o.id = 2200) AND o.schema NOT LIKE 'pg\_temp\_%'
ORDER BY o.schema, o.name, o.arguments COLLATE "C", o.kind, o.id
