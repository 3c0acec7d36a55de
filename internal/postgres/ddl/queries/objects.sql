-- How to create the objects with the ids $2 in the catalogs $1.
-- Here and elsewhere, OFFSET 0 makes a join a look-up even if it is planned while the catalog is small.
SELECT class, id, json_build_object('statements', ARRAY[format('CREATE SCHEMA %I', nspname)])
FROM wanted CROSS JOIN LATERAL (SELECT * FROM pg_namespace WHERE (tableoid, oid) = (class, id) OFFSET 0) o

UNION ALL
SELECT class, id, json_build_object('statements', ARRAY[
    format('CREATE EXTENSION %I SCHEMA %s', extname, extnamespace::regnamespace)])
FROM wanted CROSS JOIN LATERAL (SELECT * FROM pg_extension WHERE (tableoid, oid) = (class, id) OFFSET 0) o

UNION ALL
SELECT class, id, json_build_object('statements', ARRAY[format('CREATE COLLATION %s (%s)', id::regcollation, concat_ws(', ',
    'provider = ' || CASE collprovider WHEN 'i' THEN 'icu' WHEN 'b' THEN 'builtin' ELSE 'libc' END,
    'deterministic = ' || collisdeterministic,
    'lc_collate = ' || quote_literal(collcollate),
    'lc_ctype = ' || quote_literal(collctype),
    -- These columns differ between versions.
    'locale = ' || quote_literal(coalesce(to_json(o) ->> 'colllocale', to_json(o) ->> 'colliculocale')),
    'rules = ' || quote_literal(to_json(o) ->> 'collicurules')))])
FROM wanted CROSS JOIN LATERAL (SELECT * FROM pg_collation WHERE (tableoid, oid) = (class, id) OFFSET 0) o

UNION ALL
SELECT class, id, json_build_object('labels', labels, 'statements', ARRAY[
    format('CREATE TYPE %s AS ENUM (%s)', id::regtype, literals)])
FROM wanted CROSS JOIN LATERAL (SELECT * FROM pg_type WHERE (tableoid, oid) = (class, id) OFFSET 0) o,
LATERAL (
    SELECT json_agg(enumlabel ORDER BY enumsortorder), string_agg(quote_literal(enumlabel), ', ' ORDER BY enumsortorder)
    FROM pg_enum WHERE enumtypid = id
) e(labels, literals)
WHERE typtype = 'e'

UNION ALL
SELECT class, id, json_build_object('base', format_type(o.typbasetype, o.typtypmod), 'not_valid', unchecked, 'statements', ARRAY[
    concat_ws(' ', 'CREATE DOMAIN', id::regtype, 'AS', format_type(o.typbasetype, o.typtypmod),
        'COLLATE ' || nullif(o.typcollation, base.typcollation)::regcollation,
        'DEFAULT ' || pg_get_expr(o.typdefaultbin, 0),
        CASE WHEN o.typnotnull THEN 'NOT NULL' END, checks)])
FROM wanted CROSS JOIN LATERAL (SELECT * FROM pg_type WHERE (tableoid, oid) = (class, id) OFFSET 0) o JOIN pg_type base ON base.oid = o.typbasetype,
LATERAL (
    SELECT string_agg(format('CONSTRAINT %I %s', conname, pg_get_constraintdef(oid)), ' ' ORDER BY conname) FILTER (WHERE convalidated),
        json_agg(conname ORDER BY conname) FILTER (WHERE NOT convalidated)
    FROM pg_constraint WHERE conrelid = 0 AND contypid = id AND contype = 'c'
) c(checks, unchecked)

UNION ALL
-- A composite type's statement is made from its fields, which are read like a table's columns.
SELECT class, id, json_build_object('relation', typrelid::int8)
FROM wanted CROSS JOIN LATERAL (SELECT * FROM pg_type WHERE (tableoid, oid) = (class, id) OFFSET 0) o
WHERE typtype = 'c'

UNION ALL
SELECT class, id, json_build_object('base', rngsubtype::regtype, 'statements', ARRAY[
    format('CREATE TYPE %s AS RANGE (%s)', id::regtype, concat_ws(', ',
        'subtype = ' || rngsubtype::regtype,
        'multirange_type_name = ' || rngmultitypid::regtype,
        'collation = ' || nullif(rngcollation, 0)::regcollation,
        (SELECT format('subtype_opclass = %s.%I', opcnamespace::regnamespace, opcname) FROM pg_opclass WHERE oid = rngsubopc),
        (SELECT format('subtype_diff = %s.%I', pronamespace::regnamespace, proname) FROM pg_proc WHERE oid = rngsubdiff)))])
FROM wanted CROSS JOIN LATERAL (SELECT * FROM pg_range WHERE ('pg_type'::regclass, rngtypid) = (class, id) OFFSET 0) o
-- A canonical function is written in C, so its range has to be installed by hand.
WHERE rngcanonical = 0

UNION ALL
SELECT class, id, json_build_object('statements', ARRAY[
    format('CREATE SEQUENCE %s AS %s %s', id::regclass, seqtypid::regtype, /*sequence_options*/)])
FROM wanted CROSS JOIN LATERAL (SELECT * FROM pg_sequence WHERE ('pg_class'::regclass, seqrelid) = (class, id) OFFSET 0) o

UNION ALL
SELECT class, id, json_build_object('statements', ARRAY[pg_get_functiondef(id)])
FROM wanted CROSS JOIN LATERAL (SELECT * FROM pg_proc WHERE (tableoid, oid) = (class, id) OFFSET 0) o
WHERE prokind <> 'a'

UNION ALL
SELECT class, id, json_build_object('statements', ARRAY[
    format('CREATE TEXT SEARCH DICTIONARY %s (template = %s.%I%s)',
        id::regdictionary, tmplnamespace::regnamespace, tmplname, ', ' || dictinitoption)])
FROM wanted CROSS JOIN LATERAL (SELECT * FROM pg_ts_dict WHERE (tableoid, oid) = (class, id) OFFSET 0) o JOIN pg_ts_template t ON t.oid = dicttemplate

UNION ALL
SELECT class, id, json_build_object('statements',
    format('CREATE TEXT SEARCH CONFIGURATION %s (parser = %s.%I)', id::regconfig, prsnamespace::regnamespace, prsname) || ARRAY(
        SELECT format('ALTER TEXT SEARCH CONFIGURATION %s ADD MAPPING FOR %I WITH %s',
            id::regconfig, alias, string_agg(mapdict::regdictionary::text, ', ' ORDER BY mapseqno))
        FROM pg_ts_config_map JOIN ts_token_type(cfgparser) ON tokid = maptokentype
        WHERE mapcfg = id GROUP BY alias ORDER BY alias))
FROM wanted CROSS JOIN LATERAL (SELECT * FROM pg_ts_config WHERE (tableoid, oid) = (class, id) OFFSET 0) o
CROSS JOIN LATERAL (SELECT * FROM pg_ts_parser WHERE oid = cfgparser OFFSET 0) p
