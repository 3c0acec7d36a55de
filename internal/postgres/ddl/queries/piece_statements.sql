-- How to create the views, aggregates and triggers among the ids $2 in the catalogs $1, and how to populate them.
SELECT class, id, json_build_object('create',
    (format('CREATE %sVIEW %s %s AS ', CASE relkind WHEN 'm' THEN 'MATERIALIZED ' END, id::regclass,
        (SELECT 'WITH (' || string_agg(format('%I=%L', option_name, option_value), ', ') || ')' FROM pg_options_to_table(reloptions)))
        || rtrim(pg_get_viewdef(id), ';') || CASE relkind WHEN 'm' THEN ' WITH NO DATA' ELSE '' END)
    || ARRAY(
        SELECT format('ALTER VIEW %s ALTER COLUMN %I SET DEFAULT %s', id::regclass, attname, pg_get_expr(adbin, adrelid))
        FROM pg_attrdef JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum) WHERE adrelid = id ORDER BY adnum)
    || ARRAY(SELECT pg_get_indexdef(indexrelid) FROM pg_index WHERE indrelid = id AND indisvalid ORDER BY indexrelid),
    'fill', CASE WHEN relkind = 'm' AND relispopulated THEN 'REFRESH MATERIALIZED VIEW ' || id::regclass END)
FROM wanted CROSS JOIN LATERAL (SELECT * FROM pg_class WHERE (tableoid, oid) = (class, id) OFFSET 0) o
WHERE relkind IN ('v', 'm')

UNION ALL
SELECT class, id, json_build_object('create', ARRAY[format('CREATE AGGREGATE %s.%I (%s) (%s)', pronamespace::regnamespace, proname,
    coalesce(nullif(pg_get_function_arguments(id), ''), '*'), concat_ws(', ',
        'sfunc = ' || aggtransfn,
        'stype = ' || format_type(aggtranstype, NULL),
        'sspace = ' || nullif(aggtransspace, 0),
        'initcond = ' || quote_literal(agginitval),
        'finalfunc = ' || nullif(aggfinalfn, 0)::regproc,
        'finalfunc_extra = ' || aggfinalextra,
        'finalfunc_modify = ' || (modes ->> aggfinalmodify::text),
        'combinefunc = ' || nullif(aggcombinefn, 0)::regproc,
        'serialfunc = ' || nullif(aggserialfn, 0)::regproc,
        'deserialfunc = ' || nullif(aggdeserialfn, 0)::regproc,
        'msfunc = ' || nullif(aggmtransfn, 0)::regproc,
        'minvfunc = ' || nullif(aggminvtransfn, 0)::regproc,
        'mstype = ' || format_type(nullif(aggmtranstype, 0), NULL),
        'msspace = ' || nullif(aggmtransspace, 0),
        'minitcond = ' || quote_literal(aggminitval),
        'mfinalfunc = ' || nullif(aggmfinalfn, 0)::regproc,
        'mfinalfunc_extra = ' || aggmfinalextra,
        'mfinalfunc_modify = ' || (modes ->> aggmfinalmodify::text),
        (SELECT format('sortop = OPERATOR(%s.%s)', oprnamespace::regnamespace, oprname) FROM pg_operator WHERE oid = aggsortop),
        'parallel = ' || CASE proparallel WHEN 's' THEN 'safe' WHEN 'r' THEN 'restricted' ELSE 'unsafe' END,
        CASE aggkind WHEN 'h' THEN 'hypothetical' END))])
FROM wanted CROSS JOIN LATERAL (SELECT * FROM pg_proc WHERE (tableoid, oid) = (class, id) OFFSET 0) o JOIN pg_aggregate ON aggfnoid = id,
    CAST('{"r": "read_only", "s": "shareable", "w": "read_write"}' AS jsonb) modes

UNION ALL
-- A trigger is created enabled in the ordinary way, in which it does not fire on replicated rows.
SELECT class, id, json_build_object('create', CASE WHEN tgparentid = 0 THEN ARRAY[pg_get_triggerdef(id)] END || CASE
    WHEN tgenabled = 'D' THEN ARRAY[format('ALTER TABLE %s DISABLE TRIGGER %I', tgrelid::regclass, tgname)]
    WHEN tgparentid <> 0 THEN ARRAY[format('ALTER TABLE %s ENABLE TRIGGER %I', tgrelid::regclass, tgname)] END)
FROM wanted CROSS JOIN LATERAL (SELECT * FROM pg_trigger WHERE (tableoid, oid) = (class, id) OFFSET 0) o
