-- Of the tables $1 and this role's views, those through which no other table's rows show. Each comes with its schema.
WITH RECURSIVE candidates AS (
    SELECT oid, relnamespace, relname, relkind FROM pg_catalog.pg_class
    WHERE oid IN (SELECT pg_catalog.to_regclass(name) FROM pg_catalog.unnest($1::text[]) name)
        OR relkind = 'v' AND pg_catalog.pg_get_userbyid(relowner) = current_user AND oid >= 16384
), shows (above, below) AS (
    SELECT inhparent, inhrelid FROM pg_catalog.pg_inherits
    UNION
    -- pg_depend would leave out the system catalogs.
    SELECT ev_class, relid[1]::oid
    FROM pg_catalog.pg_rewrite JOIN candidates c ON c.oid = ev_class, pg_catalog.regexp_matches(ev_action::text, ':relid ([1-9]\d*)', 'g') relid
), barred (oid) AS (
    SELECT below FROM shows WHERE below NOT IN (SELECT oid FROM candidates)
    UNION
    SELECT above FROM shows JOIN barred ON below = barred.oid
)
SELECT nspname::text, relname::text
FROM candidates c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
WHERE c.oid NOT IN (SELECT oid FROM barred)
