-- What lets two versions of a piece be compared, for the ids $2 in the catalogs $1.
SELECT class, id, json_build_object(
    'labels', (SELECT json_agg(json_build_object('id', oid::int8, 'text', enumlabel) ORDER BY enumsortorder) FROM pg_enum WHERE enumtypid = id),
    'checks', (
        SELECT json_agg(json_build_object('name', conname, 'not_valid', NOT convalidated,
            'definition', regexp_replace(pg_get_constraintdef(oid), ' NOT VALID$', '')) ORDER BY conname)
        FROM pg_constraint WHERE conrelid = 0 AND contypid = id AND contype = 'c'),
    'default', pg_get_expr(typdefaultbin, 0),
    'not_null', typnotnull)
FROM wanted CROSS JOIN LATERAL (SELECT * FROM pg_type WHERE (tableoid, oid) = (class, id) OFFSET 0) o
WHERE typtype IN ('e', 'd')

UNION ALL
SELECT class, id, json_build_object('fields', (
    SELECT json_agg(json_build_object('number', attnum, 'name', attname, 'type', concat_ws(' COLLATE ',
        format_type(atttypid, atttypmod), CASE WHEN attcollation NOT IN (0, typcollation) THEN attcollation::regcollation END)) ORDER BY attnum)
    FROM pg_attribute JOIN pg_type t ON t.oid = atttypid WHERE attrelid = o.oid AND attnum > 0 AND NOT attisdropped))
FROM wanted JOIN pg_class o ON o.oid = CASE class WHEN 'pg_class'::regclass THEN id WHEN 'pg_type'::regclass THEN (SELECT typrelid FROM pg_type WHERE oid = id) END
WHERE relkind IN ('c', 'v', 'm')

UNION ALL
SELECT class, id, json_build_object('options', format('AS %s %s%s', seqtypid::regtype, /*sequence_options*/, CASE WHEN NOT seqcycle THEN ' NO CYCLE' END))
FROM wanted CROSS JOIN LATERAL (SELECT * FROM pg_sequence WHERE ('pg_class'::regclass, seqrelid) = (class, id) OFFSET 0) o
