-- The valid indexes of the tables $2.
SELECT 'pg_class'::regclass, i.indrelid, json_build_object(
    'name', x.relname,
    'unique', i.indisunique,
    'columns', CASE WHEN i.indexprs IS NULL THEN key.names END,
    'predicate', pg_get_expr(i.indpred, i.indrelid),
    -- Names may hold any text, so cut by their length. The casts give today's names, as pg_get_indexdef does.
    'definition', substr(pg_get_indexdef(i.indexrelid), 1 + length(format('CREATE %sINDEX %I ON %s%s ',
        CASE WHEN i.indisunique THEN 'UNIQUE ' END,
        (parse_ident(i.indexrelid::regclass::text))[2],
        CASE WHEN x.relkind = 'I' THEN 'ONLY ' END, i.indrelid::regclass))),
    'identity', i.indisreplident AND t.relreplident = 'i',
    'primary', i.indisprimary,
    'exclusion', i.indisexclusion,
    'deferrable', NOT i.indimmediate,
    'recollated', key.recollated)
-- OFFSET keeps the server from printing other tables' indexes first, which would lock those and fail if one is dropped.
FROM (SELECT * FROM pg_index WHERE indrelid = ANY ($2::oid[]) AND indisvalid OFFSET 0) i
JOIN pg_class x ON x.oid = i.indexrelid
JOIN pg_class t ON t.oid = i.indrelid,
LATERAL (
    SELECT json_agg(attname ORDER BY place) AS names, bool_or(attcollation <> i.indcollation[place]) AS recollated
    FROM generate_series(0, i.indnkeyatts - 1) place JOIN pg_attribute ON (attrelid, attnum) = (i.indrelid, i.indkey[place])
) key
-- An index that was dropped after this transaction's snapshot prints as null.
WHERE pg_get_indexdef(i.indexrelid) IS NOT NULL
ORDER BY i.indrelid, x.relname
