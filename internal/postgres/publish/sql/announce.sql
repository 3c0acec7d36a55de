-- A table as it was last announced or listed, if that can be known. Reading what other
-- commands append could have a serializable transaction fail at its commit.
CREATE OR REPLACE FUNCTION millrace.last_seen(orders jsonb, relation oid) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
    IF current_setting('transaction_isolation') = 'serializable' THEN
        RETURN NULL;
    END IF;
    RETURN coalesce(
        (SELECT content FROM millrace.announced WHERE (table_id, pipeline, site) = (relation::bigint, orders ->> 'pipeline', orders ->> 'site')
            AND content ? 'shape' ORDER BY at DESC LIMIT 1),
        (SELECT jsonb_build_object('name', jsonb_build_object('schema', schema_name, 'table', table_name),
            'parents', parents, 'tablespace', tablespace, 'shape', shape)
        FROM millrace.published WHERE (table_id, pipeline, site) = (relation::bigint, orders ->> 'pipeline', orders ->> 'site') AND NOT removed));
END $$;

-- What a target would notice of a table.
CREATE OR REPLACE FUNCTION millrace.essence_of(seen jsonb) RETURNS text[] LANGUAGE sql IMMUTABLE
RETURN ARRAY[seen ->> 'name', seen ->> 'parents', seen ->> 'tablespace', seen #>> '{shape,columns}', seen #>> '{shape,key}',
    seen #>> '{shape,types}', seen #>> '{shape,partition}', seen #>> '{shape,definition}'];

-- Keeps another command from changing a table and committing before this one's older description of it.
CREATE OR REPLACE FUNCTION millrace.hold_still(relation regclass) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM millrace.lock_table(relation, 'ACCESS SHARE');
    IF millrace.is_outdated(relation) THEN
        RAISE '% has changed since the transaction''s snapshot', relation;
    END IF;
END $$;

-- The statement that filled a table, if it looks like a single one. Capture makes sure.
CREATE OR REPLACE FUNCTION millrace.query_of(relation oid) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
    IF regexp_replace(current_query() COLLATE "C", '''[^'']*''|"[^"]*"|--[^\n]*|/[*](?:[^*]|[*]+[^*/])*[*]+/', ' ', 'g') !~ '^[\s;]*[^;]*[\s;]*$' THEN
        RETURN NULL;
    END IF;
    RETURN (SELECT jsonb_build_object('text', current_query(), 'settings', current_setting('millrace.settings')::jsonb,
        'rows', row_count, 'checksum', checksum) FROM millrace.source_checksum(relation));
EXCEPTION WHEN OTHERS THEN
    RETURN NULL;
END $$;

-- Tells the watcher of a published table that has changed, and returns its part of the revision.
-- The cause is 'changed', or one that stands without comparing: 'restated', 'rewritten', 'joined', 'created' or 'queried'.
CREATE OR REPLACE FUNCTION millrace.announce_table(orders jsonb, lsn pg_lsn, relation oid, cause text) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    seen constant jsonb := millrace.survey_table((orders ->> 'publication')::name, relation);
    joined constant boolean := cause IN ('joined', 'created', 'queried');
    before constant jsonb := CASE WHEN NOT joined THEN millrace.last_seen(orders, relation) END;
    fate text := CASE WHEN cause IN ('changed', 'restated') THEN 'kept' ELSE 'unlogged' END;
BEGIN
    IF seen IS NULL OR NOT (seen -> 'users')::boolean OR cause = 'changed' AND millrace.essence_of(seen) = millrace.essence_of(before) THEN
        RETURN NULL;
    END IF;
    PERFORM millrace.hold_still(relation);
    IF cause IN ('created', 'queried') AND pg_relation_size(relation) = 0 THEN
        fate := 'none';
    END IF;
    INSERT INTO millrace.announced VALUES (orders ->> 'pipeline', orders ->> 'site', relation::bigint, lsn, jsonb_build_object(
        'name', seen -> 'name', 'parents', seen -> 'parents', 'tablespace', seen -> 'tablespace', 'family', seen -> 'family', 'shape', seen -> 'shape',
        'rows', fate, 'joined', joined, 'wants_full', NOT millrace.condition_holds(orders -> 'keyed', seen),
        'own_columns', ARRAY(SELECT attnum FROM pg_attribute WHERE attrelid = relation AND attnum > 0 AND age(xmin) <= 0),
        'respelled', fate = 'kept' AND NOT coalesce(seen #> '{shape,spellings}' @> (before #> '{shape,spellings}'), seen #> '{shape,spellings}' = '[]')));
    IF NOT joined AND NOT millrace.selects_table(orders, seen) THEN
        BEGIN
            PERFORM millrace.set_membership(orders, relation, 'DROP') WHERE millrace.holds_exclusively(relation);
        EXCEPTION WHEN insufficient_privilege OR lock_not_available THEN
            NULL;  -- The watcher does it.
        END;
    END IF;
    RETURN jsonb_build_object('id', relation::bigint, 'tablespace', seen -> 'tablespace', 'rows', fate,
        'past', (SELECT past FROM millrace.published
            WHERE (table_id, pipeline, site) = (relation::bigint, orders ->> 'pipeline', orders ->> 'site') AND NOT dropped),
        -- This prints with the type's output function, where a cast could be a user's.
        'backfills', (SELECT jsonb_agg(jsonb_build_object('column', attnum, 'value', array_to_string(attmissingval, '')) ORDER BY attnum)
            FROM pg_attribute WHERE attrelid = relation AND attnum > 0 AND atthasmissing AND NOT attisdropped),
        'query', CASE WHEN cause = 'queried' AND fate <> 'none' AND millrace.condition_holds(orders -> 'by_statement', seen)
            THEN millrace.query_of(relation) END);
END $$;

-- Appends one revision, unless it is empty. The tables and the objects are those to describe.
CREATE OR REPLACE FUNCTION millrace.append_revision(orders jsonb, lsn pg_lsn, tables jsonb[], classes oid[], ids oid[],
    dropped bigint[], dropped_pieces bigint[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    facts json;
    command cid;
BEGIN
    classes := classes || ARRAY(SELECT 'pg_class'::regclass::oid FROM unnest(tables));
    ids := ids || ARRAY(SELECT (t ->> 'id')::oid FROM unnest(tables) t);
    IF cardinality(ids) > 0 THEN
        facts := millrace.facts(classes, ids);
    ELSIF cardinality(dropped || dropped_pieces) = 0 THEN
        RETURN;
    END IF;
    INSERT INTO millrace.announced SELECT orders ->> 'pipeline', orders ->> 'site', id, lsn, '{"dropped": true}' FROM unnest(dropped) id;
    INSERT INTO millrace.revisions VALUES (orders ->> 'pipeline', orders ->> 'site', lsn,
        jsonb_build_object('tables', tables, 'dropped', dropped, 'dropped_pieces', dropped_pieces, 'unselected', ARRAY(
            SELECT id::bigint FROM json_array_elements(facts -> 'candidates') c, CAST(c ->> 0 AS oid) class, CAST(c ->> 1 AS oid) id
            WHERE CASE WHEN id <> ALL (ids) AND millrace.is_table(class, id) THEN NOT millrace.selects_object(orders, class, id) END)), facts)
    RETURNING cmin INTO command;
    PERFORM set_config('millrace.next_floor', command::text, true);
END $$;

-- Announces one published table apart from any command.
CREATE OR REPLACE FUNCTION millrace.restate_table(of_pipeline text, of_site text, relation oid, cause text) RETURNS void LANGUAGE plpgsql
{{template "pinned.sql" .}}
AS $$
DECLARE
    lsn constant pg_lsn := pg_current_wal_insert_lsn();
BEGIN
    PERFORM millrace.append_revision(orders, lsn, array_remove(ARRAY[millrace.announce_table(orders, lsn, relation, cause)], NULL), '{}', '{}', '{}', '{}')
    FROM millrace.live_orders() orders
    WHERE (orders ->> 'pipeline', orders ->> 'site') = (of_pipeline, of_site) AND millrace.is_member(orders, relation);
END $$;

-- Renaming a label or changing a composite type waits for no writer, whose rows would then follow
-- it in the old spelling. So its commit waits for them briefly, or else has the table loaded again.
CREATE OR REPLACE FUNCTION millrace.on_respelling() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER
{{template "pinned.sql" .}}
AS $$
BEGIN
    IF TG_RELID = 'millrace.announced'::regclass AND millrace.is_table('pg_class'::regclass, NEW.table_id::oid) THEN
        BEGIN
            EXECUTE format('LOCK TABLE ONLY %s IN SHARE MODE %s', NEW.table_id::oid::regclass,
                CASE current_setting('millrace.waited', true) WHEN 'on' THEN 'NOWAIT' END);
        EXCEPTION WHEN OTHERS THEN
            PERFORM set_config('millrace.waited', 'on', true);
            PERFORM millrace.restate_table(NEW.pipeline, NEW.site, NEW.table_id::oid, 'rewritten');
        END;
    END IF;
    RETURN NULL;
EXCEPTION WHEN OTHERS THEN
    RAISE LOG 'Millrace could not wait for a table''s writers: %', SQLERRM;
    RETURN NULL;
END $$;

DROP TRIGGER IF EXISTS respelling ON millrace.announced;
CREATE CONSTRAINT TRIGGER respelling AFTER INSERT ON millrace.announced INITIALLY DEFERRED
FOR EACH ROW WHEN (NEW.content @> '{"respelled": true}') EXECUTE FUNCTION millrace.on_respelling();
ALTER TABLE millrace.announced ENABLE ALWAYS TRIGGER respelling;
