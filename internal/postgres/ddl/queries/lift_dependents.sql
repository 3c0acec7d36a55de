-- How to drop and to make again all that uses the columns $2 of the tables $1 and of those under them,
-- each after what it uses. Without columns, it is what uses the tables and would not go along with them.
WITH RECURSIVE family(id) AS (
    SELECT unnest($1::int8[])::oid
    UNION SELECT inhrelid FROM family JOIN pg_inherits ON inhparent = id WHERE $2::name[] IS NOT NULL),
resting(class, id, number, depth) AS (
    SELECT 'pg_class'::regclass::oid, id, attnum::int, 0
    FROM family LEFT JOIN pg_attribute ON attrelid = id AND attname = ANY ($2::name[])
    WHERE attnum IS NOT NULL OR $2::name[] IS NULL
    UNION
    SELECT whole.class, whole.id, NULL, depth + 1
    FROM resting r
    LEFT JOIN pg_class c ON (c.tableoid, c.oid) = (r.class, r.id) AND r.number IS NULL
    LEFT JOIN pg_type row_type ON row_type.oid = c.reltype
    CROSS JOIN LATERAL (VALUES (r.class, r.id), (row_type.tableoid, row_type.oid), (row_type.tableoid, row_type.typarray)) used(class, id)
    JOIN pg_depend d ON (d.refclassid, d.refobjid) = (used.class, used.id) AND d.refobjsubid = coalesce(r.number, d.refobjsubid)
        AND d.classid IN ('pg_rewrite'::regclass, 'pg_trigger'::regclass, 'pg_policy'::regclass, 'pg_proc'::regclass)
    LEFT JOIN pg_rewrite view ON (view.tableoid, view.oid) = (d.classid, d.objid) AND view.rulename = '_RETURN'
    CROSS JOIN LATERAL (
        SELECT CASE WHEN view.oid IS NULL THEN d.classid ELSE 'pg_class'::regclass::oid END, coalesce(view.ev_class, d.objid)) whole(class, id)
    WHERE (whole.class, whole.id) <> (r.class, r.id) AND depth < 100),
found AS (SELECT class, id, max(depth) AS depth FROM resting WHERE depth > 0 GROUP BY class, id),
described(class, id, host, object, trigger, creation, owner, acl, fill) AS (
    SELECT class, id, 0::oid, json_build_object('kind', 'table', 'schema', nspname, 'name', relname), NULL::name,
        (format('CREATE %sVIEW %s %s %s AS ', CASE relkind WHEN 'm' THEN 'MATERIALIZED ' END, id::regclass,
            (SELECT 'WITH (' || string_agg(format('%I=%L', option_name, option_value), ', ') || ')' FROM pg_options_to_table(reloptions)),
            (SELECT format('TABLESPACE %I', spcname) FROM pg_tablespace t WHERE t.oid = reltablespace))
            || rtrim(pg_get_viewdef(id), ';') || CASE relkind WHEN 'm' THEN ' WITH NO DATA' ELSE '' END)
        || ARRAY(
            SELECT format('ALTER VIEW %s ALTER COLUMN %I SET DEFAULT %s', id::regclass, attname, pg_get_expr(adbin, adrelid))
            FROM pg_attrdef JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum) WHERE adrelid = id)
        || ARRAY(
            SELECT unnest(ARRAY[pg_get_indexdef(indexrelid), format('COMMENT ON INDEX %s IS %L', indexrelid::regclass, obj_description(indexrelid, 'pg_class'))])
            FROM pg_index WHERE indrelid = id AND indisvalid)
        || ARRAY(
            SELECT format('COMMENT ON COLUMN %s.%I IS %L', id::regclass, attname, description)
            FROM pg_description JOIN pg_attribute ON (attrelid, attnum) = (objoid, objsubid) WHERE (classoid, objoid) = (class, id)),
        relowner, coalesce(relacl, acldefault('r', relowner)),
        CASE WHEN relkind = 'm' AND relispopulated THEN 'REFRESH MATERIALIZED VIEW ' || id::regclass END
    FROM found JOIN pg_class o ON (o.tableoid, o.oid) = (class, id) JOIN pg_namespace n ON n.oid = relnamespace

    UNION ALL
    SELECT class, id, 0::oid, (SELECT json_build_object('kind', kind, 'schema', schema, 'name', name, 'arguments', arguments)
            FROM (/*names*/) named WHERE (named.class, named.id) = (o.tableoid, o.oid)), NULL,
        ARRAY[pg_get_functiondef(id)], proowner, coalesce(proacl, acldefault('f', proowner)), NULL
    FROM found JOIN pg_proc o ON (o.tableoid, o.oid) = (class, id) WHERE prokind <> 'a'

    UNION ALL
    -- A partition's copy of a trigger comes and goes with its parent's.
    SELECT class, id, tgrelid, json_build_object('schema', nspname, 'name', relname), tgname,
        pg_get_triggerdef(id) || ARRAY(
            SELECT format('ALTER TABLE ONLY %s %s TRIGGER %I', copy.tgrelid::regclass,
                CASE copy.tgenabled WHEN 'D' THEN 'DISABLE' WHEN 'R' THEN 'ENABLE REPLICA' ELSE 'ENABLE ALWAYS' END, copy.tgname)
            FROM pg_trigger copy WHERE copy.tgname = o.tgname AND copy.tgenabled <> 'O'
                AND copy.tgrelid IN (SELECT o.tgrelid UNION SELECT relid FROM pg_partition_tree(o.tgrelid))),
        NULL, NULL, NULL
    FROM found JOIN pg_trigger o ON (o.tableoid, o.oid) = (class, id)
    JOIN pg_class c ON c.oid = tgrelid JOIN pg_namespace n ON n.oid = relnamespace
    WHERE tgparentid = 0 AND NOT tgisinternal

    UNION ALL
    SELECT class, id, ev_class, NULL, NULL,
        pg_get_ruledef(id) || ARRAY(SELECT format('ALTER TABLE %s %s RULE %I', ev_class::regclass,
            CASE ev_enabled WHEN 'D' THEN 'DISABLE' WHEN 'R' THEN 'ENABLE REPLICA' ELSE 'ENABLE ALWAYS' END, rulename) WHERE ev_enabled <> 'O'),
        NULL, NULL, NULL
    FROM found JOIN pg_rewrite o ON (o.tableoid, o.oid) = (class, id)

    UNION ALL
    SELECT class, id, polrelid, NULL, NULL, ARRAY[concat_ws(' ', format('CREATE POLICY %I ON %s', polname, polrelid::regclass),
            CASE WHEN NOT polpermissive THEN 'AS RESTRICTIVE' END,
            'FOR ' || CASE polcmd WHEN 'r' THEN 'SELECT' WHEN 'a' THEN 'INSERT' WHEN 'w' THEN 'UPDATE' WHEN 'd' THEN 'DELETE' ELSE 'ALL' END,
            'TO ' || (SELECT string_agg(coalesce(nullif(role, 0)::regrole::text, 'PUBLIC'), ', ') FROM unnest(polroles) role),
            'USING (' || pg_get_expr(polqual, polrelid) || ')',
            'WITH CHECK (' || pg_get_expr(polwithcheck, polrelid) || ')')],
        NULL, NULL, NULL
    FROM found JOIN pg_policy o ON (o.tableoid, o.oid) = (class, id))
SELECT json_build_object(
    'label', type || ' ' || identity, 'object', object, 'trigger', trigger, 'fill', fill,
    'lift', format('DROP %s %s', type, identity),
    'put_back', creation
        || ARRAY(SELECT format('COMMENT ON %s %s IS %L', type, identity, description) FROM pg_description WHERE (classoid, objoid, objsubid) = (class, id, 0))
        || ARRAY(SELECT format('ALTER %s %s OWNER TO %s', type, identity, owner::regrole) WHERE owner IS NOT NULL)
        -- What it gets by default goes first, so that it has exactly the grants that it had.
        || ARRAY(
            SELECT format('REVOKE ALL ON %s FROM %s', grantable, coalesce(nullif(role, 0)::regrole::text, 'PUBLIC'))
            FROM (SELECT 0::oid UNION SELECT (aclexplode(defaclacl)).grantee FROM pg_default_acl) r(role) WHERE role <> owner)
        || ARRAY(
            SELECT format('GRANT %s%s ON %s TO %s%s', privilege_type, ' (' || quote_ident(name) || ')', grantable,
                coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC'), CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END)
            FROM (SELECT NULL::name, acl UNION ALL SELECT attname, attacl FROM pg_attribute WHERE attrelid = id
                AND class = 'pg_class'::regclass) a(name, list), aclexplode(list)
            WHERE grantee <> owner))
FROM described JOIN found USING (class, id), pg_identify_object(class, id, 0),
    LATERAL (SELECT CASE class WHEN 'pg_proc'::regclass THEN 'ROUTINE ' ELSE '' END || identity) g(grantable)
WHERE $2::name[] IS NOT NULL OR host NOT IN (SELECT id FROM family)
ORDER BY depth, id
