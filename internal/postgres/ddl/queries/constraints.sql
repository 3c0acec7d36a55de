-- The constraints of the tables $2.
SELECT 'pg_class'::regclass, c.conrelid, json_build_object(
    'name', c.conname,
    'kind', CASE c.contype WHEN 'p' THEN 'primary key' WHEN 'u' THEN 'unique' WHEN 'x' THEN 'exclusion'
        WHEN 'c' THEN 'check' WHEN 'f' THEN 'foreign key' ELSE 'not null' END,
    'columns', (
        SELECT json_agg(attname ORDER BY place)
        FROM unnest(c.conkey) WITH ORDINALITY k(number, place) JOIN pg_attribute ON (attrelid, attnum) = (c.conrelid, number)),
    'definition', regexp_replace(pg_get_constraintdef(c.oid), ' NOT VALID$', ''),
    'not_valid', NOT c.convalidated,
    'deferrable', c.condeferrable,
    'deferred', c.condeferred,
    'references', (
        SELECT json_build_object('schema', nspname, 'table', relname)
        FROM pg_class r JOIN pg_namespace n ON n.oid = relnamespace WHERE r.oid = c.confrelid),
    'referenced_columns', (
        SELECT json_agg(attname ORDER BY place)
        FROM unnest(c.confkey) WITH ORDINALITY k(number, place) JOIN pg_attribute ON (attrelid, attnum) = (c.confrelid, number)))
FROM pg_constraint c
WHERE c.conrelid = ANY ($2::oid[]) AND (
    c.contype IN ('p', 'u', 'x', 'c')
    -- The server derives the other foreign keys, for each partition at either end.
    OR c.contype = 'f' AND c.conparentid = 0
    OR c.contype = 'n' AND NOT c.convalidated)
ORDER BY c.conrelid, c.conname
