-- Takes a table. Lists the versions of the catalog's rows that a reading of it rests on: those
-- of its columns, and of the types in them with their labels and fields, however deep.
WITH RECURSIVE used (type) AS (
	SELECT reltype FROM pg_class WHERE oid = $1::bigint::oid
	UNION
	SELECT inner_type FROM used JOIN pg_type t ON t.oid = type, LATERAL (
		SELECT t.typbasetype UNION ALL SELECT t.typelem
		UNION ALL SELECT rngsubtype FROM pg_range WHERE t.oid IN (rngtypid, rngmultitypid)
		UNION ALL SELECT atttypid FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0) inside (inner_type))
SELECT coalesce(string_agg(version, ' ' ORDER BY version COLLATE "C"), '')
FROM used JOIN pg_type t ON t.oid = type, LATERAL (
	SELECT concat_ws(':', t.oid, t.xmin, xmin) FROM pg_namespace WHERE oid = t.typnamespace
	UNION ALL SELECT concat_ws(':', attrelid, attnum, xmin) FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0
	UNION ALL SELECT concat_ws(':', oid, xmin) FROM pg_enum WHERE enumtypid = t.oid) versions (version)
