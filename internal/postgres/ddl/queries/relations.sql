-- The tables $2 and the partitioned tables above them.
SELECT c.tableoid, c.oid, json_build_object(
    'id', c.oid::int8,
    'name', json_build_object('schema', n.nspname, 'table', c.relname),
    'full_old_rows', c.relreplident = 'f',
    'bound', pg_get_expr(c.relpartbound, c.oid),
    'partition_key', CASE WHEN c.relkind = 'p' THEN pg_get_partkeydef(c.oid) END,
    'parent', (SELECT inhparent::int8 FROM pg_inherits WHERE inhrelid = c.oid AND c.relispartition),
    'inherits', (
        SELECT json_agg(json_build_object('schema', pn.nspname, 'table', p.relname) ORDER BY inhseqno)
        FROM (SELECT * FROM pg_inherits WHERE inhrelid = c.oid OFFSET 0) i
        JOIN pg_class p ON p.oid = inhparent JOIN pg_namespace pn ON pn.oid = p.relnamespace
        WHERE NOT c.relispartition),
    'options', (
        SELECT json_agg(format('%s%I=%L', prefix, option_name, option_value))
        FROM (VALUES ('', c.reloptions), ('toast.', (SELECT reloptions FROM pg_class WHERE oid = c.reltoastrelid))) o(prefix, list),
            pg_options_to_table(list)))
FROM (/*lineage*/) l JOIN pg_class c ON c.oid = id JOIN pg_namespace n ON n.oid = c.relnamespace
