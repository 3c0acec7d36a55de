-- How users' objects depend on each other, and whether the first of each pair
-- is a part of the second: an index of its table, a function of its extension.
SELECT d.classid, d.objid, json_build_object('catalog', d.refclassid::int8, 'id', d.refobjid::int8, 'part', d.deptype <> 'n')
FROM /*wanted pg_depend*/ d
LEFT JOIN pg_class c ON d.classid = 'pg_class'::regclass AND c.oid = d.objid
LEFT JOIN pg_constraint k ON d.classid = 'pg_constraint'::regclass AND k.oid = d.objid
WHERE d.objid::int8 >= 16384 AND (d.refobjid >= 16384 OR d.refobjid = 2200)
    AND (d.classid, d.objid) <> (d.refclassid, d.refobjid)
    AND d.classid NOT IN ('pg_trigger'::regclass, 'pg_rewrite'::regclass)
    -- Foreign keys and inheritance are added once both tables are there.
    AND k.contype IS DISTINCT FROM 'f'
    AND CASE d.deptype
        WHEN 'n' THEN NOT (coalesce(c.relkind, '') = 'r' AND d.refclassid = 'pg_class'::regclass)
        WHEN 'a' THEN d.classid IN ('pg_attrdef'::regclass, 'pg_constraint'::regclass) OR c.relkind IN ('i', 'I')
        ELSE d.deptype IN ('i', 'e') END
UNION ALL
-- A table needs the sequences that it owns, whether or not a default uses them.
SELECT refclassid, refobjid, json_build_object('catalog', classid::int8, 'id', objid::int8)
FROM /*wanted pg_depend*/ d
WHERE classid = 'pg_class'::regclass AND deptype = 'a' AND (SELECT relkind FROM pg_class WHERE oid = objid) = 'S'
