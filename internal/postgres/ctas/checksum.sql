(relation pg_catalog.oid, OUT row_count bigint, OUT checksum text)
LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp
SET DateStyle = 'ISO, YMD'
SET IntervalStyle = postgres
SET TimeZone = 'UTC'
SET extra_float_digits = 3
SET bytea_output = hex
SET lc_monetary = 'C'
SET quote_all_identifiers = off
SET row_security = off
AS $checksum$
BEGIN
    -- format() calls the types' output functions, where a cast to text could be a user's.
    EXECUTE format($query$
        SELECT count(*), coalesce(sum(
            ('x' || encode(substr(sha256(convert_to(format('%%s', ROW(t.*)), 'UTF8')), 1, 8), 'hex'))::bit(64)::bigint
        ), 0)::text
        FROM ONLY %s AS t
    $query$, relation::regclass) INTO row_count, checksum;
END
$checksum$
