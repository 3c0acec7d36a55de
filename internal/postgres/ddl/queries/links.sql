-- What joins tables to each other: a parent, or a named foreign key and whether it is valid.
SELECT n.nspname, c.relname, pn.nspname, p.relname, '', true
FROM pg_inherits
JOIN pg_class c ON c.oid = inhrelid JOIN pg_namespace n ON n.oid = c.relnamespace
JOIN pg_class p ON p.oid = inhparent JOIN pg_namespace pn ON pn.oid = p.relnamespace
WHERE c.relkind IN ('r', 'p')
UNION ALL
SELECT n.nspname, c.relname, '', '', conname, convalidated
FROM pg_constraint JOIN pg_class c ON c.oid = conrelid JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE contype = 'f'
