-- The name of the table $1, and the indexes and sequences that move with it.
SELECT n.nspname::text, c.relname::text, ARRAY(
    SELECT relname::text FROM pg_class WHERE oid IN (
        SELECT indexrelid FROM pg_index WHERE indrelid = c.oid
        UNION ALL
        SELECT objid FROM pg_depend JOIN pg_sequence ON seqrelid = objid
        WHERE (classid, refclassid, refobjid) = (c.tableoid, c.tableoid, c.oid) AND deptype IN ('a', 'i')))
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = $1::int8::oid
