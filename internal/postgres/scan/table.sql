-- Takes a schema and a table. The dialect is equal on two servers whose hash functions agree.
SELECT c.oid::bigint,
	coalesce(pg_relation_size(c.oid), 0) / current_setting('block_size')::int,
	coalesce(pg_relation_size(c.oid), 0) + coalesce(pg_relation_size(nullif(c.reltoastrelid, 0)), 0),
	concat_ws(' ', current_setting('server_encoding'), hashtextextended('a probe of the hashes' COLLATE "C", 1),
		hashbpcharextended('a probe ' COLLATE "C", 2), hashint4extended(3, -4), hash_array_extended(ARRAY[int8send(5), NULL], 6)),
	(SELECT coalesce(json_agg(json_build_object(
			'name', attname, 'number', attnum, 'type', format_type(atttypid, atttypmod), 'type_id', atttypid::bigint,
			'modifier', atttypmod, 'generated', attgenerated <> '',
			'base', (
				WITH RECURSIVE under (type, modifier) AS (
					SELECT atttypid, atttypmod
					UNION ALL SELECT typbasetype, typtypmod FROM under JOIN pg_type ON oid = type WHERE typtype = 'd')
				SELECT typname || CASE WHEN typname = 'bpchar' AND modifier < 0 THEN ' unpadded' ELSE '' END
				FROM under JOIN pg_type ON oid = type WHERE typtype = 'b' AND typnamespace = 'pg_catalog'::regnamespace)
		) ORDER BY attnum), '[]')
		FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped)
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE n.nspname = $1 AND c.relname = $2 AND c.relkind = 'r'
