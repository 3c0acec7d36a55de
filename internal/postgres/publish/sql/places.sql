-- What a selection sees of each table. OIDs from 16384 are users'.
SELECT c.oid AS id, c.oid || lineage.tables AS tables, c.relnamespace || lineage.schemas AS schemas,
    jsonb_build_object(
        'id', c.oid::bigint,
        'name', jsonb_build_object('schema', n.nspname, 'table', c.relname),
        'parents', coalesce(lineage.names, '[]'),
        'tablespace', (SELECT spcname FROM pg_tablespace WHERE oid = coalesce(nullif(c.reltablespace, 0),
            (SELECT dattablespace FROM pg_database WHERE datname = current_database()))),
        'partitioned', c.relkind = 'p',
        'unlogged', c.relpersistence = 'u',
        'users', n.nspname NOT IN ('millrace', 'information_schema') AND n.nspname !~ '^pg_'
            AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e' OFFSET 0)
    ) AS place
FROM pg_class c
JOIN pg_namespace n ON n.oid = c.relnamespace
CROSS JOIN LATERAL (
    -- pg_partition_ancestors would have a concurrent DETACH take effect before it is announced.
    WITH RECURSIVE above (id, level) AS (
        SELECT c.oid, 0 WHERE c.relispartition
        UNION ALL
        SELECT (SELECT inhparent FROM pg_inherits WHERE inhrelid = above.id), level + 1 FROM above WHERE above.id IS NOT NULL)
    SELECT array_agg(a.oid ORDER BY level) AS tables, array_agg(a.relnamespace) AS schemas,
        jsonb_agg(jsonb_build_object('schema', (SELECT nspname FROM pg_namespace WHERE oid = a.relnamespace),
            'table', a.relname) ORDER BY level) AS names
    FROM above, LATERAL (SELECT oid, relname, relnamespace FROM pg_class WHERE oid = above.id OFFSET 0) a
    WHERE level > 0) lineage
WHERE c.relkind IN ('r', 'p') AND c.relpersistence <> 't' AND c.oid >= 16384
