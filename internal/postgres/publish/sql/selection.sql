-- The pipelines that read this database. A restored dump has no slot, and a promoted standby another timeline.
CREATE OR REPLACE FUNCTION millrace.live_orders() RETURNS SETOF jsonb LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
    SELECT p.orders || jsonb_build_object('pipeline', p.pipeline, 'site', p.site,
        'publication_id', u.oid::bigint, 'may_alter', pg_has_role(u.pubowner, 'USAGE'))
    FROM millrace.publishers p JOIN pg_publication u ON u.pubname = (p.orders ->> 'publication')::name
    WHERE p.timeline = left(pg_walfile_name(pg_current_wal_lsn()), 8) AND EXISTS (
        SELECT FROM pg_replication_slots
        WHERE slot_name = p.orders ->> 'slot' AND database = current_database() AND wal_status IS DISTINCT FROM 'lost')
    ORDER BY p.pipeline, p.site;
END $$;

CREATE OR REPLACE FUNCTION millrace.hex_name(name text) RETURNS text LANGUAGE sql STABLE
RETURN encode(convert_to(name, 'UTF8'), 'hex');

-- Tests a selection.Portable against a place, which has a name and may have parents and a tablespace.
CREATE OR REPLACE FUNCTION millrace.condition_holds(condition jsonb, place jsonb) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
DECLARE
    op constant text := condition ->> 'op';
BEGIN
    IF op = 'pattern' THEN
        RETURN EXISTS (
            SELECT FROM (
                SELECT lower((n ->> 'schema') || '.' || (n ->> 'table') COLLATE "C"),
                    millrace.hex_name(n ->> 'schema') || '.' || millrace.hex_name(n ->> 'table')
                FROM jsonb_array_elements(coalesce(place -> 'parents', '[]') || (place -> 'name')) n
                UNION ALL
                SELECT lower(':' || t COLLATE "C"), ':' || millrace.hex_name(t) FROM nullif(place ->> 'tablespace', '') t
                OFFSET 0
            ) subject (plain, hex), jsonb_array_elements(condition -> 'patterns') pattern
            WHERE CASE WHEN plain LIKE pattern ->> 'sieve' THEN hex COLLATE "C" ~ (pattern ->> 'hex') END);
    END IF;
    FOR i IN 0 .. coalesce(jsonb_array_length(condition -> 'terms'), 0) - 1 LOOP
        IF millrace.condition_holds(condition -> 'terms' -> i, place) <> (op = 'all') THEN
            RETURN op = 'any';
        END IF;
    END LOOP;
    RETURN op <> 'any';
END $$;

CREATE OR REPLACE FUNCTION millrace.place_of(oid) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT place FROM ({{template "places.sql" .}}) own WHERE own.id = $1);
END $$;

CREATE OR REPLACE FUNCTION millrace.survey_table(name, oid) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
    RETURN ({{template "tables.sql" .}} AND c.oid = $2);
END $$;

CREATE OR REPLACE FUNCTION millrace.is_member(orders jsonb, relation oid) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    RETURN EXISTS (SELECT FROM (SELECT prpubid FROM pg_publication_rel WHERE prrelid = relation OFFSET 0) m
        WHERE prpubid = (orders ->> 'publication_id')::oid);
END $$;

-- Whether a pipeline selects a table. One that another pipeline is first loading into this database has to wait, unless it is published already.
CREATE OR REPLACE FUNCTION millrace.selects_table(orders jsonb, place jsonb) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    IF place IS NULL OR NOT (place -> 'users')::boolean OR NOT millrace.condition_holds(orders -> 'selected', place) THEN
        RETURN false;
    ELSIF to_regclass('millrace.tables') IS NULL OR millrace.is_member(orders, (place ->> 'id')::oid) THEN
        RETURN true;
    END IF;
    RETURN NOT EXISTS (SELECT FROM ({{template "loading.sql" .}}) l WHERE (schema_name, table_name) = (place #>> '{name,schema}', place #>> '{name,table}'));
END $$;

-- Whether the patterns name an object, as furniture.Choose sees it. A trigger and an owned sequence go with their table.
CREATE OR REPLACE FUNCTION millrace.selects_object(orders jsonb, class oid, id oid) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    in_schema name;
    called name;
    space name;
BEGIN
    IF millrace.is_table(class, id) THEN
        RETURN millrace.selects_table(orders, millrace.place_of(id));
    ELSIF millrace.host_of(class, id) IS NOT NULL THEN
        RETURN false;
    END IF;
    SELECT * INTO in_schema, called FROM millrace.name_of(class, id);
    SELECT spcname INTO space FROM pg_class c, pg_database d, pg_tablespace t
    WHERE class = 'pg_class'::regclass AND c.oid = id AND relkind = 'm' AND datname = current_database()
        AND t.oid = coalesce(nullif(reltablespace, 0), dattablespace);
    RETURN coalesce(in_schema <> 'millrace' AND (in_schema !~ '^pg_' OR class = 'pg_extension'::regclass), false)
        AND millrace.condition_holds(orders -> 'selected',
            jsonb_build_object('name', jsonb_build_object('schema', in_schema, 'table', called), 'tablespace', space));
END $$;

-- Whether a pipeline selects an object, or something that uses it. To guess is to search the functions' texts as well.
CREATE OR REPLACE FUNCTION millrace.needs_object(orders jsonb, first_class oid, first_id oid, guess boolean) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    IF millrace.selects_object(orders, first_class, first_id) THEN
        RETURN true;
    END IF;
    RETURN EXISTS (
        WITH RECURSIVE reached (class, id) AS (
            SELECT first_class, first_id
            UNION
            SELECT u.* FROM reached r, LATERAL (
                SELECT * FROM millrace.users_of(r.class, r.id, true)
                UNION ALL
                SELECT 'pg_class'::regclass, host FROM millrace.host_of(r.class, r.id) host WHERE host IS NOT NULL
                UNION ALL
                SELECT 'pg_proc'::regclass, * FROM millrace.mentions_of(r.class, r.id) WHERE guess AND first_class <> 'pg_namespace'::regclass
            ) u WHERE NOT millrace.is_table(r.class, r.id))
        SELECT FROM (TABLE reached OFFSET 1) r WHERE millrace.selects_object(orders, r.class, r.id));
END $$;
