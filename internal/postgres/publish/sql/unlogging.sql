-- The tables that a text seems to make unlogged, under the search path that on_query has noted.
CREATE OR REPLACE FUNCTION millrace.unlogged_by(statements text) RETURNS SETOF oid LANGUAGE plpgsql AS $$
DECLARE
    word constant text := '(?:(?:"[^"]+")+|[^\s".;*]+)';
    parts text[];
BEGIN
    FOR parts IN SELECT parse_ident(m[1], false) FROM regexp_matches(statements COLLATE "C",
        '\malter\s+table\s+(?:if\s+exists\s+)?(?:only\s+)?(' || word || '(?:\s*\.\s*' || word || ')*)(?=[^;]*\sset\s+unlogged\M)', 'gi') m
    LOOP
        RETURN QUERY
        SELECT relation
        FROM unnest(CASE cardinality(parts) WHEN 1 THEN current_setting('millrace.schemas')::text[]
                ELSE ARRAY[parts[cardinality(parts) - 1]] END) WITH ORDINALITY path (schema, place),
            millrace.relation_named(ARRAY[schema, parts[cardinality(parts)]]) relation
        WHERE relation IS NOT NULL ORDER BY place LIMIT 1;
    END LOOP;
END $$;

-- PostgreSQL refuses SET UNLOGGED on a published table, and a new table is published at once. Before a command
-- only its text is known, so this lets go of just those tables that are cheap to load again after a wrong guess.
CREATE OR REPLACE FUNCTION millrace.on_unlogging() RETURNS event_trigger LANGUAGE plpgsql SECURITY DEFINER
{{template "pinned.sql" .}}
AS $$
DECLARE
    statements text;
    relation oid;
    orders jsonb;
BEGIN
    -- The stack quotes the statement that a function runs.
    GET DIAGNOSTICS statements = PG_CONTEXT;
    IF strpos(statements, chr(10)) = 0 THEN
        statements := current_query();
    END IF;
    IF strpos(statements, 'NLOGGED') = 0 AND strpos(statements, 'nlogged') = 0 THEN
        RETURN;
    END IF;
    FOR relation, orders IN
        SELECT c.oid, o FROM millrace.unlogged_by(statements) id JOIN pg_class c ON c.oid = id, millrace.live_orders() o
        WHERE pg_has_role(session_user, relowner, 'MEMBER')
    LOOP
        CONTINUE WHEN NOT millrace.is_member(orders, relation);
        PERFORM millrace.lock_table(relation, 'ACCESS SHARE');
        PERFORM millrace.set_membership(orders, relation, 'DROP') FROM pg_publication_rel
        WHERE (prrelid, prpubid) = (relation, (orders ->> 'publication_id')::oid) AND (age(xmin) <= 0 OR pg_relation_size(relation) = 0);
    END LOOP;
EXCEPTION WHEN OTHERS THEN
    RAISE LOG 'Millrace could not let go of a table that becomes unlogged: %', SQLERRM;
END $$;
