-- How to part the table $1 from its children by inheritance, and with $2 from its parents, and how to join them again.
SELECT json_build_object(
    'label', format('table %s', inhrelid::regclass),
    'table', inhrelid::int8,
    'lift', format('ALTER TABLE %s NO INHERIT %s', inhrelid::regclass, inhparent::regclass),
    'put_back', ARRAY[format('ALTER TABLE %s INHERIT %s', inhrelid::regclass, inhparent::regclass)])
FROM pg_inherits JOIN pg_class c ON c.oid = inhrelid
WHERE ($2 AND inhrelid = $1::int8::oid OR inhparent = $1::int8::oid) AND NOT relispartition
ORDER BY inhrelid, inhseqno
