-- A digest of what else a target copies of the tables own.tables, and of the names that this uses.
-- It has no OID that REINDEX changes, and deparses nothing, since that would lock the table.
SELECT hashtextextended(string_agg(part, ',' ORDER BY part COLLATE "C"), 0)::text AS digest
FROM (
    SELECT t.id, p.*
    FROM unnest(own.tables) t (id), LATERAL (
        SELECT tableoid, oid, ROW(reloptions, relpartbound, (SELECT reloptions FROM pg_class WHERE oid = r.reltoastrelid),
            ARRAY(SELECT (attname, attnotnull, attidentity, attstorage, attcompression) FROM pg_attribute
                WHERE attrelid = t.id AND attnum > 0 AND NOT attisdropped ORDER BY attnum))::text
        FROM pg_class r WHERE oid = t.id
        UNION ALL
        SELECT tableoid, oid, ROW(adnum, adbin)::text FROM pg_attrdef WHERE adrelid = t.id
        UNION ALL
        SELECT tableoid, oid, ROW(oid, conname, condeferrable, condeferred, convalidated, connoinherit,
            CASE contype WHEN 'f' THEN to_jsonb(k) -> 'conenforced' END)::text
        FROM pg_constraint k WHERE conrelid = t.id AND contype <> 't' AND (contype <> 'f' OR conparentid = 0)
        UNION ALL
        SELECT 'pg_class'::regclass, indexrelid, ROW(indisunique, indnullsnotdistinct, indnkeyatts, indkey, indcollation, indclass,
            indoption, indexprs, indpred, (SELECT (relname, relam, reloptions) FROM pg_class WHERE oid = indexrelid))::text
        FROM pg_index WHERE indrelid = t.id AND indisvalid
        UNION ALL
        SELECT classid, objid, (SELECT ROW(s.*, (pg_identify_object(classid, objid, 0)).identity)::text FROM pg_sequence s WHERE seqrelid = objid)
        FROM pg_depend WHERE (refclassid, refobjid) = ('pg_class'::regclass, t.id) AND refobjsubid > 0
            AND classid = 'pg_class'::regclass AND deptype IN ('a', 'i')
    ) p (class, object, traits)
    WHERE traits IS NOT NULL
) parts, concat(parts.id, regexp_replace(traits COLLATE "C", ':location -?\d+', '', 'g'), ARRAY(
    SELECT (pg_identify_object(refclassid, refobjid, refobjsubid)).identity COLLATE "C" FROM pg_depend
    WHERE (classid, objid) = (class, object) AND deptype = 'n' AND refobjid <> parts.id AND refclassid <> 'pg_am'::regclass
        AND NOT EXISTS (SELECT FROM pg_index WHERE indexrelid = refobjid OFFSET 0)
    ORDER BY 1)) part
