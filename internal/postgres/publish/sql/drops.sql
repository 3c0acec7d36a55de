-- Notes what a command has dropped, for the trigger that fires next. Any role can change a setting,
-- so the setting only says where the note is. It is read by position, which no other transaction can conflict with.
CREATE OR REPLACE FUNCTION millrace.on_drop() RETURNS event_trigger LANGUAGE plpgsql SECURITY DEFINER
{{template "pinned.sql" .}}
AS $$
DECLARE
    objects jsonb;
    note tid;
BEGIN
    SELECT jsonb_agg(jsonb_build_object('class', classid, 'id', objid, 'type', object_type,
        'named', original OR normal, 'names', address_names, 'arguments', address_args))
    INTO objects FROM pg_event_trigger_dropped_objects()
    WHERE TG_TAG !~ 'PUBLICATION' AND NOT is_temporary AND coalesce(schema_name, address_names[1]) !~ '^(millrace$|pg_)'
        AND NOT (object_type = 'trigger' AND starts_with(address_names[3], 'RI_ConstraintTrigger_'));
    IF objects IS NOT NULL AND EXISTS (SELECT FROM millrace.live_orders()) THEN
        INSERT INTO millrace.underway VALUES (objects) RETURNING ctid INTO note;
        PERFORM set_config('millrace.dropped', note::text, true);
    END IF;
EXCEPTION WHEN OTHERS THEN
    RAISE LOG 'Millrace leaves a drop to its watcher: %', SQLERRM;
END $$;

-- Where a setting says that a note is. Nonsense must not be an error, which would keep a command from being announced.
CREATE OR REPLACE FUNCTION millrace.note_in(setting text) RETURNS tid LANGUAGE sql STABLE
RETURN substring(current_setting(setting, true) FROM '^[(][0-9]{1,9},[0-9]{1,4}[)]$')::tid;

CREATE OR REPLACE FUNCTION millrace.take_drops() RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    note constant tid := millrace.note_in('millrace.dropped');
    objects jsonb;
BEGIN
    IF note IS NOT NULL THEN
        DELETE FROM millrace.underway WHERE ctid = note RETURNING dropped INTO objects;
        PERFORM set_config('millrace.dropped', '', true);
    END IF;
    RETURN objects;
END $$;

CREATE OR REPLACE FUNCTION millrace.drops_in(dropped jsonb)
RETURNS TABLE (class oid, id oid, type text, named boolean, names text[], arguments text[]) LANGUAGE sql IMMUTABLE
BEGIN ATOMIC
    SELECT * FROM jsonb_to_recordset(dropped) d (class oid, id oid, type text, named boolean, names text[], arguments text[]);
END;

-- The relation whose schema and name come first in names. A cast would need privileges.
CREATE OR REPLACE FUNCTION millrace.relation_named(names text[]) RETURNS oid LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT oid FROM pg_class WHERE relname = names[2]::name AND relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = names[1]::name));
END $$;

-- What still exists and may have lost a part.
CREATE OR REPLACE FUNCTION millrace.losers_of(pipelines jsonb[], dropped jsonb) RETURNS TABLE (class oid, id oid) LANGUAGE plpgsql AS $$
DECLARE
    schemas text[];
    indexes text[];
BEGIN
    RETURN QUERY
    SELECT 'pg_class'::regclass::oid, relation FROM millrace.drops_in(dropped) d, millrace.relation_named(d.names) relation
    WHERE (d.type IN ('default value', 'table constraint') OR d.type LIKE '% column') AND relation IS NOT NULL
    UNION
    SELECT t.tableoid, t.oid FROM millrace.drops_in(dropped) d, LATERAL (
        SELECT tableoid, oid FROM pg_type WHERE d.type = 'domain constraint' AND oid >= 16384
            AND CASE typtype WHEN 'd' THEN format_type(oid, NULL) = d.names[1] END OFFSET 0) t;

    -- Nothing says which table an index was on, but that table is locked.
    SELECT array_agg(d.names[1]), array_agg(d.names[2]) INTO schemas, indexes FROM millrace.drops_in(dropped) d WHERE d.type = 'index' AND d.named;
    IF indexes IS NOT NULL THEN
        RETURN QUERY
        SELECT c.tableoid, c.oid
        FROM (SELECT DISTINCT relation FROM pg_locks WHERE pid = pg_backend_pid() AND mode IN ('AccessExclusiveLock', 'ShareUpdateExclusiveLock')) l,
            LATERAL (SELECT k.tableoid, k.oid, k.relkind FROM pg_class k JOIN pg_namespace n ON n.oid = k.relnamespace
                WHERE k.oid = l.relation AND k.relkind IN ('r', 'p', 'm') AND k.relhasindex AND n.nspname::text = ANY (schemas) OFFSET 0) c
        WHERE c.relkind <> 'r' OR EXISTS (SELECT FROM unnest(pipelines) orders WHERE CASE WHEN millrace.is_member(orders, c.oid) THEN
            coalesce(millrace.last_seen(orders, c.oid) #> '{shape,indexes}' ?| indexes, true) END);
    END IF;
END $$;

-- The dropped tables that a pipeline may know. Nothing tells a partitioned table from another any more.
CREATE OR REPLACE FUNCTION millrace.dropped_tables(orders jsonb, dropped jsonb) RETURNS bigint[] LANGUAGE plpgsql AS $$
DECLARE
    some_published constant boolean := EXISTS (
        SELECT FROM millrace.drops_in(dropped) WHERE type = 'publication relation' AND arguments[1] = orders ->> 'publication');
BEGIN
    RETURN ARRAY(SELECT id::bigint FROM millrace.drops_in(dropped) WHERE type = 'table' AND (some_published OR
        millrace.condition_holds(orders -> 'selected', jsonb_build_object('name', jsonb_build_object('schema', names[1], 'table', names[2])))));
END $$;

-- The other dropped objects. Whether one was needed can no longer be told, and its number gives nothing away.
CREATE OR REPLACE FUNCTION millrace.dropped_pieces(orders jsonb, dropped jsonb, tables_changed boolean) RETURNS bigint[] LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        WITH pieces AS (
            SELECT id, type, named, CASE type WHEN 'trigger' THEN millrace.relation_named(names) END AS host FROM millrace.drops_in(dropped)
            WHERE class = ANY (millrace.piece_classes()) AND type !~ '(^table|index|column|^toast table)$')
        SELECT id::bigint FROM pieces WHERE CASE
            WHEN host IS NOT NULL THEN millrace.needs_object(orders, 'pg_class'::regclass, host, false)
            WHEN type = 'trigger' OR type = 'sequence' AND NOT named THEN tables_changed OR EXISTS (SELECT FROM pieces WHERE type = 'view')
            ELSE named END);
END $$;
