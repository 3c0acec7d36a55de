-- What a random statement can be about: a kind, and the texts that stand for {kind.field}. A "value" is an expression of an integer g.
WITH schemas AS (
    SELECT oid FROM pg_namespace WHERE nspname !~ '^pg_' AND nspname NOT IN ('information_schema', 'millrace')
), relations AS (
    SELECT oid, oid::regclass::text AS name, relkind, relispartition, (SELECT min(inhparent::regclass::text) FROM pg_inherits WHERE inhrelid = oid) AS parent
    FROM pg_class WHERE relnamespace IN (TABLE schemas)
), tables AS (
    SELECT * FROM relations WHERE relkind IN ('r', 'p')
), types(oid, name, kind, value) AS (
    SELECT name::regtype::oid, name, 'builtin', value FROM (VALUES
        ('int', 'g'), ('bigint', 'g'), ('numeric(12, 2)', 'g / 4.0'), ('text', $$'it''s ' || g$$), ('varchar(20)', 'g::text'), ('boolean', 'g % 2 = 0'),
        ('timestamptz', 'to_timestamp(g)'), ('uuid', 'md5(g::text)::uuid'), ('int[]', 'ARRAY[g, NULL]'), ('jsonb', 'to_jsonb(g)')) builtin(name, value)
    UNION ALL
    SELECT oid, oid::regtype::text, CASE typtype WHEN 'e' THEN 'enum' WHEN 'd' THEN 'domain' ELSE 'composite' END, CASE typtype
        WHEN 'e' THEN format('(%L::text[])[1 + g %% %s]::%s', labels, cardinality(labels), oid::regtype)
        WHEN 'd' THEN 'g'
        ELSE format('ROW(%s)::%s', (SELECT string_agg('g', ', ') FROM pg_attribute WHERE attrelid = typrelid AND NOT attisdropped), oid::regtype) END
    FROM pg_type, LATERAL (SELECT ARRAY(SELECT enumlabel FROM pg_enum WHERE enumtypid = pg_type.oid ORDER BY 1)) e(labels)
    WHERE typnamespace IN (TABLE schemas) AND (typtype IN ('e', 'd') OR typrelid IN (SELECT oid FROM relations WHERE relkind = 'c'))
), bounds AS (
    SELECT inhparent, inhrelid, attname, substring(pg_get_expr(relpartbound, 0) FROM '\d+') AS bound
    FROM pg_partitioned_table JOIN pg_attribute ON (attrelid, attnum) = (partrelid, partattrs[0])
    JOIN pg_inherits ON inhparent = partrelid JOIN pg_class c ON c.oid = inhrelid
), columns AS (
    SELECT attrelid, attnum, t.name AS "table", quote_ident(attname) AS name, atttypid, attnotnull, attidentity, attgenerated, atthasdef,
        attinhcount = 0 AND attnum IS DISTINCT FROM (SELECT partattrs[0] FROM pg_partitioned_table WHERE partrelid = attrelid) AS own,
        coalesce(
            (SELECT format('(ARRAY[%s])[1 + g %% %s]', string_agg(bound, ', ' ORDER BY bound), count(*)) FROM bounds b
                WHERE attrelid IN (inhparent, inhrelid) AND b.attname = a.attname HAVING count(*) > 0),
            (SELECT min(format('(SELECT max(%I) FROM ONLY %s)', far.attname, confrelid::regclass))
                FROM pg_constraint JOIN pg_attribute far ON (far.attrelid, far.attnum) = (confrelid, confkey[1])
                WHERE conrelid = a.attrelid AND conkey[1] = a.attnum),
            CASE WHEN attnotnull THEN value ELSE format('CASE WHEN g %% 7 > 0 THEN %s END', value) END) AS value
    FROM tables t JOIN pg_attribute a ON attrelid = t.oid JOIN types ON types.oid = atttypid
    WHERE attnum > 0
), subjects(kind, fields) AS (
    SELECT 'schema', jsonb_build_object('name', oid::regnamespace) FROM schemas
    UNION ALL SELECT 'own_schema', jsonb_build_object('name', oid::regnamespace) FROM schemas WHERE oid <> 'public'::regnamespace
    UNION ALL SELECT unnest(ARRAY['type', kind]), jsonb_build_object('name', name, 'value', value) FROM types
    UNION ALL SELECT 'label', jsonb_build_object('type', name, 'text', quote_literal(enumlabel)) FROM types JOIN pg_enum ON enumtypid = types.oid
    UNION ALL
    SELECT 'attribute', jsonb_build_object('type', t.oid::regtype, 'name', quote_ident(attname))
    FROM relations r JOIN pg_type t ON typrelid = r.oid JOIN pg_attribute ON attrelid = r.oid WHERE relkind = 'c' AND NOT attisdropped
    UNION ALL
    SELECT unnest(ARRAY['table', CASE WHEN NOT relispartition THEN 'root' END, CASE WHEN relkind = 'r' THEN 'leaf' ELSE 'parted' END,
            CASE WHEN relispartition THEN 'partition' WHEN relkind = 'r' THEN 'plain' END, CASE WHEN parent IS NOT NULL AND NOT relispartition THEN 'heir' END]),
        jsonb_build_object('name', name, 'parent', parent, 'columns', names, 'values', "values",
            'bound', (SELECT 'FOR VALUES IN (' || bound || ')' FROM bounds WHERE inhrelid = oid),
            'bare', (SELECT quote_ident(relname) FROM pg_class c WHERE c.oid = tables.oid))
    FROM tables, LATERAL (
        SELECT string_agg(name, ', ' ORDER BY attnum), string_agg(value, ', ' ORDER BY attnum) FROM columns WHERE attrelid = oid AND attgenerated = ''
    ) written(names, "values")
    WHERE names IS NOT NULL
    UNION ALL
    SELECT unnest(ARRAY['column', CASE WHEN attgenerated = '' AND attidentity <> 'a' THEN 'writable' END, CASE WHEN own THEN 'own' END,
            CASE WHEN own AND attidentity <> '' THEN 'identity' END, CASE WHEN own AND attgenerated <> '' THEN 'generated' END,
            CASE WHEN own AND atttypid = 'varchar'::regtype THEN 'varchar' END,
            CASE WHEN own AND atttypid IN ('int'::regtype, 'bigint'::regtype) AND attgenerated = '' AND attidentity = '' THEN 'number' END,
            CASE WHEN own AND atttypid = 'int'::regtype AND attnotnull AND NOT atthasdef AND attidentity = '' THEN 'required' END,
            CASE WHEN EXISTS (SELECT FROM pg_constraint WHERE conrelid = attrelid AND conkey = ARRAY[attnum] AND contype = 'p' AND atttypid = 'int'::regtype)
                THEN 'key' END]),
        jsonb_build_object('table', "table", 'name', name, 'value', value,
            'other', coalesce(lag(name) OVER (PARTITION BY attrelid, own ORDER BY attnum), lead(name) OVER (PARTITION BY attrelid, own ORDER BY attnum), name))
    FROM columns
    UNION ALL
    SELECT unnest(ARRAY['constraint', CASE WHEN NOT convalidated THEN 'unchecked' END]), jsonb_build_object('table', name, 'name', quote_ident(conname))
    FROM tables JOIN pg_constraint ON conrelid = tables.oid WHERE contype <> 'n' AND coninhcount = 0 AND conparentid = 0
    UNION ALL
    SELECT 'domain_check', jsonb_build_object('domain', name, 'name', quote_ident(conname)) FROM types JOIN pg_constraint ON contypid = types.oid WHERE contype = 'c'
    UNION ALL
    SELECT CASE relkind WHEN 'v' THEN 'view' WHEN 'm' THEN 'kept_view' WHEN 'S' THEN 'sequence' ELSE 'index' END, jsonb_build_object('name', name)
    FROM relations WHERE relkind IN ('v', 'm', 'S', 'i', 'I') AND NOT relispartition
        AND NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = ('pg_class'::regclass, oid, 'i'))
    UNION ALL
    SELECT CASE prorettype WHEN 'trigger'::regtype THEN 'handler' ELSE 'function' END, jsonb_build_object('name', oid::regproc)
    FROM pg_proc WHERE oid >= 16384 AND pronamespace IN (TABLE schemas)
    UNION ALL
    SELECT 'trigger', jsonb_build_object('table', name, 'name', quote_ident(tgname))
    FROM tables JOIN pg_trigger ON tgrelid = tables.oid WHERE NOT tgisinternal AND tgparentid = 0
)
SELECT kind, fields FROM subjects WHERE kind IS NOT NULL ORDER BY kind, fields::text COLLATE "C"
