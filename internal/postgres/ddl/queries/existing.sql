-- The objects that have one of the names $1.
SELECT kind, schema, name, arguments FROM (/*names*/) o WHERE name = ANY ($1::name[])
