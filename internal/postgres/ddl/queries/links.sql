-- What joins the tables $1 to others: a parent, or a named foreign key and whether it is valid.
WITH wanted AS (
    SELECT c.oid AS id, n.nspname, c.relname
    FROM (SELECT DISTINCT to_regclass(unnest($1::text[]))) w(id)
    JOIN pg_class c ON c.oid = w.id JOIN pg_namespace n ON n.oid = c.relnamespace)
SELECT w.nspname, w.relname, pn.nspname, p.relname, '', true
FROM wanted w JOIN pg_inherits ON inhrelid = id
JOIN pg_class p ON p.oid = inhparent JOIN pg_namespace pn ON pn.oid = p.relnamespace
UNION ALL
SELECT nspname, relname, '', '', conname, convalidated
FROM wanted JOIN pg_constraint ON conrelid = id WHERE contype = 'f'
