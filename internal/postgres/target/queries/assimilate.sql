-- What must be run before the table $2 of the route $1 can join the parent $3: it takes the columns and checks that the
-- parent has kept or that the user has added, and a partition's own kept columns go to the root. From version 17,
-- a partition must also give up any identity of its own.
WITH pair AS (
    SELECT child, parent, known, coalesce(pg_partition_root(parent), child) AS root
    FROM to_regclass($2) child, to_regclass($3) parent, LATERAL (
        SELECT shape FROM millrace.parents WHERE (relation, route) = (parent, $1)
        UNION ALL SELECT coalesce(shape, definition) FROM millrace.tables WHERE (relation, route) = (parent, $1)) k(known)
    WHERE NOT EXISTS (SELECT FROM pg_inherits WHERE (inhrelid, inhparent) = (child, parent))),
lacking AS (
    SELECT side.giver, side.taker, a.*, kept
    FROM pair, LATERAL (VALUES (parent, child), (child, root)) side(giver, taker)
    JOIN pg_attribute a ON attrelid = giver AND attnum > 0 AND NOT attisdropped,
    LATERAL (SELECT EXISTS (SELECT FROM millrace.leftovers WHERE route = $1 AND column_name = attname
        AND relation = ANY (giver || ARRAY(SELECT pg_partition_ancestors(giver))))) l(kept)
    WHERE NOT EXISTS (SELECT FROM pg_attribute WHERE (attrelid, attname) = (taker, a.attname))
        AND (kept OR giver = parent AND NOT coalesce(known -> 'columns', '[]') @> jsonb_build_array(jsonb_build_object('name', attname)))),
noted AS (INSERT INTO millrace.leftovers SELECT $1, taker, attname FROM lacking WHERE kept ON CONFLICT DO NOTHING)
SELECT statement FROM (
    SELECT attnum, concat_ws(' ', format('ALTER TABLE %s ADD COLUMN %I', taker, attname), format_type(atttypid, atttypmod),
        'COLLATE ' || nullif(attcollation, 0)::regcollation,
        CASE attgenerated WHEN '' THEN 'DEFAULT ' || pg_get_expr(adbin, adrelid)
            ELSE format('GENERATED ALWAYS AS (%s) %s', pg_get_expr(adbin, adrelid), CASE attgenerated WHEN 's' THEN 'STORED' ELSE 'VIRTUAL' END) END,
        CASE WHEN attnotnull THEN 'NOT NULL' END)
    FROM lacking LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
    UNION ALL
    SELECT attnum, format('ALTER TABLE %s ALTER COLUMN %I DROP IDENTITY', child, attname)
    FROM pair JOIN pg_attribute ON attrelid = child AND attidentity <> '' AND NOT attisdropped
    WHERE root <> child AND current_setting('server_version_num')::int >= 170000
    UNION ALL
    SELECT NULL, format('ALTER TABLE %s ADD CONSTRAINT %I %s', child, conname, pg_get_constraintdef(k.oid))
    FROM pair JOIN pg_constraint k ON conrelid = parent AND contype = 'c' AND NOT connoinherit
    WHERE NOT EXISTS (SELECT FROM pg_constraint WHERE (conrelid, conname) = (child, k.conname))
        AND NOT coalesce(known -> 'constraints', '[]') @> jsonb_build_array(jsonb_build_object('name', conname))
) s(place, statement) ORDER BY place
