-- Whatever the names in the text of the function o may mean. It must cover what mentionedBy and relationsIn choose.
SELECT class, id
FROM (
    SELECT pronamespace::regnamespace, ARRAY(
        SELECT word[1]::name FROM regexp_matches(lower(body COLLATE "C"), '(?:[a-z_]|[^\x01-\x7f])(?:[a-z0-9_$]|[^\x01-\x7f])*', 'g') word
        UNION
        SELECT replace(quoted[1], '""', '"')::name
        -- A stray quote in a comment puts the pairs out of step.
        FROM unnest(ARRAY[body, regexp_replace(body, '--[^\n]*|/\*(?:[^*]|\*+[^*/])*\*+/', ' ', 'g')]) version,
            regexp_matches(version, '"((?:[^"]|"")+)"', 'g') quoted)
    FROM pg_proc, LATERAL (/*body*/) b(body) WHERE oid = o.id OFFSET 0
) caller(home, words),
LATERAL (
    SELECT n.class, n.id, n.kind, n.schema = ANY (words) AS spelled, near, bool_or(near) OVER (PARTITION BY n.class, n.name) AS shadowed
    FROM (/*names*/) n, LATERAL (SELECT n.schema = 'public' OR quote_ident(n.schema) = home::text) s(near)
    WHERE n.name = ANY (words) AND n.id::int8 >= 16384 AND n.schema <> '' AND n.schema NOT LIKE 'pg\_temp\_%'
) namesake
-- A table in a far schema, or a part of one, counts only as a member of an extension.
WHERE near OR spelled OR NOT shadowed AND (
    SELECT coalesce(bool_or(deptype = 'e'), false) OR kind <> 'table' AND NOT coalesce(bool_or(deptype = 'i' AND refclassid = 'pg_class'::regclass), false)
    FROM pg_depend WHERE (classid, objid) = (namesake.class, namesake.id))
