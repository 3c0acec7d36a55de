-- The statements that take back what would let another role write Millrace's tables or call its functions.
-- Default privileges grant such things unasked.
SELECT format('REVOKE %s FROM %s CASCADE', what, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END)
FROM (
    SELECT 'INSERT, UPDATE, DELETE, TRUNCATE, REFERENCES, TRIGGER ON ' || oid::regclass, relowner, relacl FROM pg_class
    WHERE relnamespace = to_regnamespace('millrace') AND relname = ANY ($1::name[])
    UNION ALL
    SELECT 'ALL ON FUNCTION ' || oid::regprocedure, proowner, coalesce(proacl, acldefault('f', proowner)) FROM pg_proc
    WHERE pronamespace = to_regnamespace('millrace') AND proname = ANY ($2::name[])
) objects (what, owner, privileges), aclexplode(privileges)
WHERE grantee <> owner AND grantor = owner AND privilege_type NOT IN ('SELECT', 'MAINTAIN') AND pg_has_role(owner, 'USAGE')
GROUP BY what, grantee
