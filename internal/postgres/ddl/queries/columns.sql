-- The columns of the tables or composite types $2.
SELECT 'pg_class'::regclass, a.attrelid, json_build_object(
    'name', a.attname,
    'number', a.attnum,
    'type', format_type(a.atttypid, a.atttypmod),
    'type_id', a.atttypid::int8,
    'modifier', a.atttypmod,
    'collation', CASE WHEN a.attcollation NOT IN (0, t.typcollation) THEN a.attcollation::regcollation END,
    'not_null', a.attnotnull AND required.convalidated IS NOT FALSE,
    'not_null_name', CASE WHEN required.convalidated THEN required.conname END,
    'generated', a.attgenerated <> '',
    'virtual', a.attgenerated = 'v',
    CASE WHEN a.attgenerated = '' THEN 'default' ELSE 'expression' END,
        (SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE adrelid = a.attrelid AND adnum = a.attnum AND a.atthasdef),
    'storage', CASE a.attstorage WHEN t.typstorage THEN ''
        WHEN 'p' THEN 'plain' WHEN 'm' THEN 'main' WHEN 'e' THEN 'external' ELSE 'extended' END,
    'compression', CASE a.attcompression WHEN 'p' THEN 'pglz' WHEN 'l' THEN 'lz4' END,
    'identity', CASE a.attidentity WHEN 'a' THEN 'always' WHEN 'd' THEN 'by default' END,
    'sequence', json_build_object('schema', owned.nspname, 'table', owned.relname),
    'sequence_options', owned.options)
FROM pg_attribute a
JOIN pg_type t ON t.oid = a.atttypid
-- NOT NULL is a constraint of its own from version 18.
LEFT JOIN pg_constraint required ON required.conrelid = a.attrelid AND required.contype = 'n' AND required.conkey[1] = a.attnum
LEFT JOIN LATERAL (
    SELECT n.nspname, c.relname,
        concat(CASE WHEN a.attidentity <> '' AND seqtypid <> a.atttypid THEN format('AS %s ', seqtypid::regtype) END, /*sequence_options*/) AS options
    FROM pg_depend d
    CROSS JOIN LATERAL (SELECT * FROM pg_sequence WHERE seqrelid = d.objid OFFSET 0) s
    JOIN pg_class c ON c.oid = seqrelid
    JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE (d.refclassid, d.refobjid, d.refobjsubid) = ('pg_class'::regclass, a.attrelid, a.attnum)
        AND d.classid = 'pg_class'::regclass AND d.deptype = CASE a.attidentity WHEN '' THEN 'a' ELSE 'i' END::"char"
    ORDER BY c.oid LIMIT 1
) owned ON true
WHERE a.attrelid = ANY ($2::oid[]) AND a.attnum > 0 AND NOT a.attisdropped
ORDER BY a.attrelid, a.attnum
