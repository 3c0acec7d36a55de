-- What the route $1 knows of the target's table $2. What it took from an earlier source is the user's now.
SELECT table_id, state, coalesce(shape, definition) AS shape FROM millrace.tables WHERE (relation, route) = ($2::int8::oid::regclass, $1)
UNION ALL
SELECT table_id, 'parent', shape FROM millrace.parents WHERE (relation, route) = ($2::int8::oid::regclass, $1)
UNION ALL
SELECT table_id, 'leftover', shape FROM millrace.leftovers l
WHERE (relation, route, column_name) = ($2::int8::oid::regclass, $1, '')
    AND source IS NOT DISTINCT FROM (SELECT source FROM millrace.checkpoints WHERE route = $1)
LIMIT 1
