-- What has the names $1 and $2, with its place among them and the table that it is or belongs to.
SELECT place - 1, c.oid::int8, c.relkind::text, c.relispartition, coalesce(i.indrelid, owner.refobjid, c.oid)::int8
FROM unnest($1::name[], $2::name[]) WITH ORDINALITY wanted(schema, name, place)
JOIN pg_namespace n ON n.nspname = schema
JOIN pg_class c ON (c.relname, c.relnamespace) = (name, n.oid)
LEFT JOIN pg_index i ON i.indexrelid = c.oid
LEFT JOIN pg_depend owner ON c.relkind = 'S' AND (owner.classid, owner.objid, owner.refclassid) = (c.tableoid, c.oid, c.tableoid)
    AND owner.deptype IN ('a', 'i')
ORDER BY place
