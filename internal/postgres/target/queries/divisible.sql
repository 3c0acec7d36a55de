-- The tables of route $1 in which rows with different text in their keys can never collide, and whether each has columns of its own.
WITH keyed AS (
	SELECT table_id, relation, coalesce(shape, definition) AS shape,
		ARRAY(SELECT jsonb_array_elements_text(coalesce(shape, definition) -> 'key')) AS key
	FROM millrace.tables WHERE route = $1 AND table_id = ANY ($2))
SELECT table_id, EXISTS (
	SELECT FROM pg_attribute a WHERE a.attrelid = relation AND a.attnum > 0 AND NOT a.attisdropped AND a.attgenerated = ''
		AND NOT shape -> 'columns' @> jsonb_build_array(jsonb_build_object('name', a.attname)))
FROM keyed
WHERE cardinality(key) > 0 AND NOT EXISTS (
	SELECT FROM pg_index i WHERE i.indrelid = relation AND (i.indisexclusion OR i.indisunique AND NOT key <@ ARRAY(
		SELECT a.attname::text
		FROM generate_series(0, i.indnkeyatts - 1) n
			JOIN pg_attribute a ON a.attrelid = relation AND a.attnum = i.indkey[n]
			JOIN pg_opclass c ON c.oid = i.indclass[n]
			LEFT JOIN pg_collation l ON l.oid = i.indcollation[n]
		WHERE l.collisdeterministic IS NOT FALSE AND CASE
			-- 1.0 equals 1.00, and 'a' equals 'a ', unless the source's column gives them one spelling.
			WHEN c.opcintype IN ('numeric'::regtype, 'bpchar'::regtype) THEN EXISTS (
				SELECT FROM jsonb_array_elements(shape -> 'columns') s WHERE s ->> 'name' = a.attname AND (s ->> 'modifier')::int >= 0)
			-- Support function 4 is a B-tree's promise that equal values are identical.
			ELSE EXISTS (SELECT FROM pg_amproc p WHERE p.amprocfamily = c.opcfamily AND p.amproclefttype = c.opcintype AND p.amprocnum = 4)
		END)))
