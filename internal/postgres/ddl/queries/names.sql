-- Every object that a table may need, named alike on any server and under any search_path.
SELECT o.class, o.id, o.kind, coalesce(n.nspname, '') AS schema, o.name,
    CASE WHEN o.arguments IS NULL THEN '' ELSE array_to_string(ARRAY(
        SELECT format('%I.%I', tn.nspname, t.typname)
        FROM unnest(o.arguments) WITH ORDINALITY a(type, place)
        JOIN pg_type t ON t.oid = a.type JOIN pg_namespace tn ON tn.oid = t.typnamespace
        ORDER BY place), ', ') END AS arguments
FROM (
    SELECT tableoid, oid, 'schema'::text, 0::oid, nspname, NULL::oid[] FROM pg_namespace
    UNION ALL SELECT tableoid, oid, 'extension'::text, 0::oid, extname, NULL::oid[] FROM pg_extension
    UNION ALL SELECT tableoid, oid, 'collation'::text, collnamespace, collname, NULL::oid[] FROM pg_collation
    UNION ALL SELECT tableoid, oid, 'function'::text, pronamespace, proname, proargtypes::oid[] FROM pg_proc
    UNION ALL SELECT tableoid, oid, 'operator'::text, oprnamespace, oprname, ARRAY[oprleft, oprright] FROM pg_operator
    UNION ALL SELECT tableoid, oid, 'operator class'::text, opcnamespace, opcname, NULL::oid[] FROM pg_opclass
    UNION ALL SELECT tableoid, oid, 'text search dictionary'::text, dictnamespace, dictname, NULL::oid[] FROM pg_ts_dict
    UNION ALL SELECT tableoid, oid, 'text search configuration'::text, cfgnamespace, cfgname, NULL::oid[] FROM pg_ts_config
    UNION ALL SELECT tableoid, oid, CASE relkind WHEN 'S' THEN 'sequence' ELSE 'table' END, relnamespace, relname, NULL::oid[]
        FROM pg_class WHERE relkind IN ('S', 'r', 'p', 'v', 'm', 'f')
    UNION ALL SELECT tableoid, oid,
        CASE typtype WHEN 'e' THEN 'enum' WHEN 'd' THEN 'domain' WHEN 'c' THEN 'composite type' WHEN 'r' THEN 'range type' ELSE 'type' END,
        typnamespace, typname, NULL::oid[] FROM pg_type
) o(class, id, kind, namespace, name, arguments)
LEFT JOIN pg_namespace n ON n.oid = o.namespace
