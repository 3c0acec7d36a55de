-- A name and a definition for each of the users' objects. $1 leaves out what versions print differently.
WITH schemas AS (
    SELECT * FROM pg_namespace WHERE nspname !~ '^pg_' AND nspname NOT IN ('information_schema', 'millrace')
), members AS (
    SELECT objid FROM pg_depend WHERE deptype = 'e'
), relations AS (
    SELECT * FROM pg_class WHERE relnamespace IN (SELECT oid FROM schemas) AND oid NOT IN (TABLE members)
), types AS (
    SELECT * FROM pg_type WHERE typnamespace IN (SELECT oid FROM schemas) AND oid NOT IN (TABLE members)
), objects(class, id, part, definition) AS (
    SELECT 'pg_namespace', oid, 0, '' FROM schemas
    UNION ALL
    SELECT 'pg_extension', oid, 0, extnamespace::regnamespace::text FROM pg_extension
    UNION ALL
    SELECT 'pg_class', oid, 0, concat_ws(' ',
        (SELECT 'WITH ' || string_agg(option, ', ' ORDER BY option) FROM unnest(reloptions) option),
        (SELECT 'UNDER ' || string_agg(inhparent::regclass::text, ', ' ORDER BY inhparent::regclass::text) FROM pg_inherits WHERE inhrelid = r.oid),
        pg_get_expr(relpartbound, oid), 'PARTITION BY ' || pg_get_partkeydef(oid),
        -- From version 16 a view's columns are qualified only where they must be.
        CASE WHEN $1 THEN regexp_replace(pg_get_viewdef(oid), '(\w+|"[^"]+")\.', '', 'g') ELSE pg_get_viewdef(oid) END,
        CASE WHEN NOT relispopulated THEN 'WITH NO DATA' END)
    FROM relations r WHERE relkind IN ('r', 'p', 'v', 'm')
    UNION ALL
    SELECT 'pg_class', attrelid, attnum, concat_ws(' ',
        '#' || rank() OVER (PARTITION BY attrelid ORDER BY attnum), format_type(atttypid, atttypmod),
        'COLLATE ' || nullif(attcollation, typcollation)::regcollation, CASE WHEN attnotnull THEN 'NOT NULL' END,
        'GENERATED ' || nullif(attgenerated::text, ''), 'IDENTITY ' || nullif(attidentity::text, ''), 'DEFAULT ' || pg_get_expr(adbin, adrelid),
        'STORAGE ' || nullif(attstorage, typstorage)::text, 'COMPRESSION ' || nullif(attcompression::text, ''))
    FROM relations r JOIN pg_attribute ON attrelid = r.oid JOIN pg_type t ON t.oid = atttypid
    LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
    WHERE relkind IN ('r', 'p', 'v', 'm', 'c') AND attnum > 0 AND NOT attisdropped
    UNION ALL
    SELECT 'pg_class', oid, 0, concat_ws(' ', pg_get_indexdef(oid),
        (SELECT 'UNDER ' || inhparent::regclass FROM pg_inherits JOIN pg_index above ON above.indexrelid = inhparent WHERE inhrelid = oid AND above.indisvalid))
    FROM relations JOIN pg_index ON indexrelid = oid WHERE indisvalid
    UNION ALL
    SELECT 'pg_class', oid, 0, concat_ws(' ', seqtypid::regtype, to_jsonb(s) - 'seqrelid' - 'seqtypid',
        (SELECT 'OWNED BY ' || pg_describe_object(refclassid, refobjid, refobjsubid) FROM pg_depend
            WHERE (classid, objid) = ('pg_class'::regclass, oid) AND deptype IN ('a', 'i')))
    FROM relations JOIN pg_sequence s ON seqrelid = oid
    UNION ALL
    SELECT 'pg_constraint', oid, 0, pg_get_constraintdef(oid) FROM pg_constraint
    WHERE (conrelid IN (SELECT oid FROM relations) OR convalidated AND contypid IN (SELECT oid FROM types))
        -- The server names the foreign keys that it derives for partitions, and a domain's NOT NULL.
        AND NOT (contype = 'f' AND conparentid <> 0) AND NOT (contype = 'n' AND ($1 OR contypid <> 0))
    UNION ALL
    SELECT 'pg_type', oid, 0, concat_ws(' ', typtype,
        (SELECT array_agg(enumlabel ORDER BY enumsortorder) FROM pg_enum WHERE enumtypid = t.oid),
        (SELECT format('%s in %s', rngsubtype::regtype, rngmultitypid::regtype) FROM pg_range WHERE rngtypid = t.oid),
        format_type(nullif(typbasetype, 0), typtypmod), 'COLLATE ' || nullif(typcollation, 0)::regcollation,
        'DEFAULT ' || pg_get_expr(typdefaultbin, 0), CASE WHEN typnotnull THEN 'NOT NULL' END)
    FROM types t WHERE typtype IN ('e', 'd', 'r') OR typrelid IN (SELECT oid FROM relations WHERE relkind = 'c')
    UNION ALL
    SELECT 'pg_proc', oid, 0, CASE prokind
        WHEN 'a' THEN (SELECT concat_ws(' ', aggtransfn, aggtranstype::regtype, agginitval, aggfinalfn) FROM pg_aggregate WHERE aggfnoid = oid)
        ELSE pg_get_functiondef(oid) END
    FROM pg_proc WHERE pronamespace IN (SELECT oid FROM schemas) AND oid NOT IN (TABLE members)
    UNION ALL
    SELECT 'pg_trigger', oid, 0, concat_ws(' ', pg_get_triggerdef(oid), CASE tgenabled WHEN 'D' THEN 'DISABLED' END)
    FROM pg_trigger WHERE NOT tgisinternal AND tgrelid IN (SELECT oid FROM relations)
    UNION ALL
    SELECT 'pg_collation', oid, 0, concat_ws(' ', collprovider, collisdeterministic, collcollate)
    FROM pg_collation WHERE collnamespace IN (SELECT oid FROM schemas)
)
SELECT type || ' ' || identity, concat_ws(' ', nullif(definition, ''), 'COMMENT ' || quote_literal(description))
FROM objects LEFT JOIN pg_description ON (classoid, objoid, objsubid) = (class::regclass, id, part),
    pg_identify_object(class::regclass, id, part)
