-- How to drop and to add again the NOT VALID checks of the table $1, here and wherever it inherits them from.
WITH RECURSIVE above(id, height) AS (
    SELECT $1::int8::oid, 0 UNION SELECT inhparent, height + 1 FROM above JOIN pg_inherits ON inhrelid = id)
SELECT json_build_object(
    'label', format('check %I of %s', conname, conrelid::regclass),
    'lift', format('ALTER TABLE %s DROP CONSTRAINT IF EXISTS %I', conrelid::regclass, conname),
    'put_back', ARRAY[
        format('ALTER TABLE %s ADD CONSTRAINT %I %s', conrelid::regclass, conname, pg_get_constraintdef(k.oid)),
        format('COMMENT ON CONSTRAINT %I ON %s IS %L', conname, conrelid::regclass, obj_description(k.oid, 'pg_constraint'))]
        || ARRAY(
            SELECT format('ALTER TABLE %s VALIDATE CONSTRAINT %I', relid, k.conname)
            FROM pg_partition_tree(k.conrelid) JOIN pg_constraint copy ON (copy.conrelid, copy.conname) = (relid, k.conname)
            WHERE copy.convalidated))
FROM (SELECT id, max(height) AS height FROM above GROUP BY id) a JOIN pg_constraint k ON conrelid = id
WHERE contype IN ('c', 'n') AND NOT convalidated AND conislocal
    AND conname IN (SELECT conname FROM pg_constraint WHERE conrelid = $1::int8::oid AND NOT convalidated)
ORDER BY height
