-- What the books hold for the pipeline $1 at the site $2, on the tables $3 or on all.
-- A dropped table is of interest only for what it remembers of the tables above it.
WITH listings AS (SELECT *, (pipeline, site) = ($1, $2) AS own FROM millrace.published WHERE $3::bigint[] IS NULL OR table_id = ANY ($3)),
announcements AS (SELECT *, (pipeline, site) = ($1, $2) AS own FROM millrace.announced WHERE $3::bigint[] IS NULL OR table_id = ANY ($3))
SELECT coalesce(json_object_agg(table_id, json_build_object(
    'stored', stored, 'announcements', announcements, 'overrides', overrides, 'others_want_full', others_want_full)), '{}')
FROM (
    SELECT table_id, json_build_object('name', json_build_object('schema', schema_name, 'table', table_name),
        'parents', parents, 'tablespace', tablespace, 'wants_full', wants_full, 'shape', shape,
        'since', since - '0/0', 'reason', reason, 'removed', removed, 'revised', revised - '0/0', 'past', past) AS stored
    FROM listings WHERE own AND (NOT dropped OR past ? 'kin')) l
FULL JOIN (
    SELECT table_id, json_agg(content || jsonb_build_object('id', id, 'at', at - '0/0') ORDER BY at) AS announcements
    FROM announcements WHERE own GROUP BY table_id) a USING (table_id)
FULL JOIN (
    SELECT relation::oid::bigint AS table_id,
        json_agg(json_build_object('former', former, 'imposed', imposed, 'at', at - '0/0') ORDER BY at) AS overrides
    FROM millrace.identities WHERE $3::bigint[] IS NULL OR relation::oid::bigint = ANY ($3) GROUP BY relation) o USING (table_id)
LEFT JOIN (
    SELECT table_id, true AS others_want_full FROM listings WHERE NOT own AND wants_full AND NOT removed
    UNION SELECT table_id, true FROM announcements WHERE NOT own AND content @> '{"wants_full": true}') f USING (table_id)
