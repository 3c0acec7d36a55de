-- How to drop and to add again some foreign keys of the table $1 or its partitions: those that rest on
-- the indexes $2, those that have the columns $3 at either end or, with neither, all that refer to it.
WITH family(id) AS (SELECT $1::int8::oid UNION SELECT relid FROM pg_partition_tree($1::int8::oid)),
ends AS (
    SELECT k.oid, id, confkey AS numbers, true AS refers FROM family JOIN pg_depend ON (refclassid, refobjid) = ('pg_class'::regclass, id)
        JOIN pg_constraint k ON (k.tableoid, k.oid, confrelid) = (classid, objid, id)
    UNION SELECT k.oid, id, conkey, false FROM family JOIN pg_constraint k ON conrelid = id)
SELECT json_build_object(
    'label', format('foreign key %I of %s', conname, conrelid::regclass),
    'table', conrelid::int8,
    'foreign_key', conname,
    'lift', format('ALTER TABLE %s DROP CONSTRAINT %I', conrelid::regclass, conname),
    'put_back', format('ALTER TABLE %s ADD CONSTRAINT %I %s', conrelid::regclass, conname, pg_get_constraintdef(k.oid))
        || ARRAY(SELECT format('COMMENT ON CONSTRAINT %I ON %s IS %L', conname, conrelid::regclass, description)
            FROM pg_description WHERE (classoid, objoid) = (k.tableoid, k.oid)))
FROM pg_constraint k
WHERE contype = 'f' AND conparentid = 0 AND k.oid IN (
    SELECT e.oid FROM ends e JOIN pg_constraint c ON c.oid = e.oid
    WHERE $2::text[] IS NULL AND $3::name[] IS NULL AND refers
        OR c.conindid IN (
            SELECT name::regclass FROM unnest($2::text[]) name
            UNION SELECT relid FROM unnest($2::text[]) name, pg_partition_tree(name::regclass))
        OR numbers && ARRAY(SELECT attnum FROM pg_attribute WHERE attrelid = id AND attname = ANY ($3::name[])))
ORDER BY k.oid
