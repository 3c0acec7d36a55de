-- The ids of the tables $2 and of the partitioned tables above them.
WITH RECURSIVE lineage(id) AS (
    SELECT oid FROM pg_class WHERE oid = ANY ($2::oid[]) AND relkind IN ('r', 'p')
    UNION
    SELECT (SELECT inhparent FROM pg_inherits WHERE inhrelid = id)
    FROM lineage WHERE (SELECT relispartition FROM pg_class WHERE oid = id)
)
SELECT id FROM lineage
