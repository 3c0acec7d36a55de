-- The comments on users' objects, each with the object that it is on, or a foreign key's table.
SELECT CASE WHEN k.conrelid <> 0 THEN 'pg_class'::regclass::oid ELSE classoid END, coalesce(nullif(k.conrelid, 0), objoid),
    json_build_object('column', objsubid, 'text', description, 'on', CASE
        WHEN type IN ('table', 'table column') THEN ''
        WHEN type LIKE '% column' THEN 'COLUMN ' || identity
        WHEN type IN ('function', 'procedure', 'aggregate') THEN 'ROUTINE ' || identity
        WHEN type = 'table constraint' THEN 'CONSTRAINT ' || identity
        WHEN type = 'domain constraint' THEN format('CONSTRAINT %I ON DOMAIN %s', k.conname, k.contypid::regtype)
        ELSE upper(type) || ' ' || identity END)
FROM pg_description LEFT JOIN pg_constraint k ON (k.tableoid, k.oid) = (classoid, objoid),
    pg_identify_object(classoid, objoid, objsubid)
WHERE objoid /*in $2*/ AND objoid >= 16384 AND identity IS NOT NULL AND classoid NOT IN ('pg_extension'::regclass, 'pg_largeobject'::regclass)
ORDER BY classoid, objoid, objsubid
