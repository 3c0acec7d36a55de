-- What the tables $1 take from their parents, and the types under their columns' domains.
SELECT c.oid::int8, json_build_object(
    'inherited', ARRAY(
        SELECT 'constraint ' || conname FROM pg_constraint WHERE conrelid = c.oid AND (coninhcount > 0 OR conparentid <> 0)
        UNION SELECT 'index ' || x.relname FROM pg_index JOIN pg_class x ON x.oid = indexrelid WHERE indrelid = c.oid AND x.relispartition),
    'bases', (
        WITH RECURSIVE under(name, type, modifier, depth) AS (
            SELECT attname, atttypid, atttypmod, 0 FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped
            UNION ALL
            SELECT name, typbasetype, typtypmod, depth + 1 FROM under JOIN pg_type t ON t.oid = type WHERE typtype = 'd')
        SELECT json_object_agg(name, format_type(type, modifier))
        FROM under JOIN pg_type t ON t.oid = type WHERE depth > 0 AND typtype <> 'd'),
    'has_kin', c.relkind = 'r' AND NOT c.relispartition
        AND (EXISTS (SELECT FROM pg_inherits WHERE inhrelid = c.oid) OR EXISTS (SELECT FROM pg_inherits WHERE inhparent = c.oid)))
FROM pg_class c WHERE c.oid = ANY ($1::int8[]::oid[])
