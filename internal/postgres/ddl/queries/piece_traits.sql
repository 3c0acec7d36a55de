-- What candidates.sql does not say of users' relations and routines. It locks nothing.
SELECT c.tableoid, c.oid, json_strip_nulls(json_build_object(
    'owner', (
        SELECT min(refobjid::int8) FROM pg_depend
        WHERE relkind = 'S' AND (classid, objid) = (c.tableoid, c.oid) AND refobjsubid > 0 AND deptype = 'a'),
    'kind', CASE relkind WHEN 'v' THEN 'view' WHEN 'm' THEN 'materialized view' WHEN 'f' THEN 'foreign table' END,
    'tablespace', (SELECT spcname FROM pg_tablespace WHERE relkind = 'm' AND oid = coalesce(nullif(reltablespace, 0),
        (SELECT dattablespace FROM pg_database WHERE datname = current_database()))),
    'restrict', CASE WHEN gains THEN ARRAY[format('ALTER VIEW %s SET (security_invoker = true)', c.oid::regclass)] END,
    'caveat', CASE WHEN gains THEN 'a view of what its owner does not wholly own is made security_invoker on the target, '
        'where it would have the rights of Millrace''s role' END))
FROM pg_class c,
LATERAL (
    -- pg_depend does not record a view's use of the system's tables.
    SELECT relkind = 'v' AND NOT EXISTS (
            SELECT FROM pg_options_to_table(reloptions) WHERE CASE option_name WHEN 'security_invoker' THEN option_value::boolean END)
        AND EXISTS (
            SELECT FROM pg_rewrite, regexp_matches(ev_action::text, ':relid (\d+)', 'g') relid JOIN pg_class used ON used.oid = relid[1]::oid
            WHERE ev_class = c.oid AND rulename = '_RETURN' AND CASE
                WHEN used.oid < 16384 THEN NOT has_table_privilege('public', used.oid, 'SELECT')
                ELSE used.relforcerowsecurity OR NOT pg_has_role(c.relowner, used.relowner, 'USAGE') END)
) g(gains)
WHERE c.oid /*in $2*/ AND c.oid >= 16384 AND relkind IN ('v', 'm', 'f', 'S')

UNION ALL
SELECT tableoid, oid, json_strip_nulls(json_build_object(
    'label', oid::regprocedure,
    'restrict', array_remove(ARRAY[
        CASE WHEN prosecdef THEN format('ALTER ROUTINE %s SECURITY INVOKER', oid::regprocedure) END,
        CASE WHEN NOT has_function_privilege('public', oid, 'EXECUTE') THEN format('REVOKE ALL ON ROUTINE %s FROM PUBLIC', oid::regprocedure) END], NULL),
    'caveat', CASE WHEN prosecdef THEN 'SECURITY DEFINER becomes SECURITY INVOKER on the target, '
        'where it would give callers the rights of Millrace''s role' END))
FROM pg_proc WHERE oid /*in $2*/ AND oid >= 16384
