-- How to undo what joins the tables $1 to any other, the last step first. A link with a table is that table's to give up.
WITH given(id) AS (SELECT unnest($1::int8[])::oid)
SELECT json_build_object(
    'label', format('table %s', inhrelid::regclass),
    'table', CASE WHEN NOT relispartition AND inhrelid NOT IN (TABLE given) THEN inhrelid::int8 END,
    'root', pg_partition_root(inhparent)::oid::int8,
    'lift', CASE WHEN relispartition THEN format('ALTER TABLE %s DETACH PARTITION %s', inhparent::regclass, inhrelid::regclass)
        ELSE format('ALTER TABLE %s NO INHERIT %s', inhrelid::regclass, inhparent::regclass) END)
FROM pg_inherits JOIN pg_class c ON c.oid = inhrelid
WHERE (inhrelid = ANY (ARRAY(TABLE given)) OR inhparent = ANY (ARRAY(TABLE given)))
    AND (inhrelid IN (TABLE given)) <> (inhparent IN (TABLE given))
UNION ALL
SELECT json_build_object(
    'label', format('foreign key %I of %s', conname, conrelid::regclass),
    'table', conrelid::int8,
    'foreign_key', conname,
    'lift', format('ALTER TABLE %s DROP CONSTRAINT %I', conrelid::regclass, conname))
FROM pg_constraint
WHERE oid IN (SELECT objid FROM pg_depend JOIN given ON (refclassid, refobjid) = ('pg_class'::regclass, id) WHERE classid = 'pg_constraint'::regclass)
    AND contype = 'f' AND conparentid = 0 AND (conrelid IN (TABLE given)) <> (confrelid IN (TABLE given))
