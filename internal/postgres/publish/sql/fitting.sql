-- Runs a trigger's own DDL, which on_command tells from the application's by a note that only Millrace's role can write.
CREATE OR REPLACE FUNCTION millrace.run_unannounced(statement text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    note tid;
BEGIN
    INSERT INTO millrace.underway VALUES ('null') RETURNING ctid INTO note;
    PERFORM set_config('millrace.announcing', note::text, true);
    EXECUTE statement;
    PERFORM set_config('millrace.announcing', '', true);
    DELETE FROM millrace.underway WHERE ctid = note;
END $$;

CREATE OR REPLACE FUNCTION millrace.is_own_command() RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    note constant tid := millrace.note_in('millrace.announcing');
BEGIN
    RETURN note IS NOT NULL AND EXISTS (SELECT FROM millrace.underway WHERE ctid = note AND dropped = 'null');
END $$;

-- Keeps a table updatable, and gives it whole old rows if those are wanted and the command has locked it anyway.
-- It says whether the table can be published. The watcher's choice in identity.go is the finer one, and has the last word.
CREATE OR REPLACE FUNCTION millrace.fit_identity(seen jsonb, wants_full boolean) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    relation constant regclass := (seen ->> 'id')::oid;
    kind constant text := seen #>> '{identity,kind}';
    full_works constant boolean := NOT ((seen -> 'virtual_column')::boolean OR seen -> 'others' @> '[{"column_list": true}]'
        OR (seen -> 'stored_column')::boolean AND seen -> 'others' @> '[{"omits_generated": true}]');
    primary_works constant boolean := seen -> 'keys' @> '[{"primary": true, "generated": false}]';
    works constant boolean := CASE kind WHEN 'f' THEN full_works WHEN 'd' THEN primary_works WHEN 'n' THEN false
        ELSE seen -> 'keys' @> jsonb_build_array(jsonb_build_object('name', seen #> '{identity,index}', 'generated', false)) END;
BEGIN
    IF works AND (kind = 'f' OR NOT wants_full OR NOT full_works) THEN
        RETURN true;
    ELSIF works AND NOT millrace.holds_exclusively(relation) THEN
        RETURN true;
    ELSIF NOT (full_works OR primary_works) THEN
        RETURN false;
    END IF;
    -- This alone queues for its lock, or a busy table would be left with updates that fail.
    PERFORM millrace.run_unannounced(format('ALTER TABLE ONLY %s REPLICA IDENTITY %s', relation, CASE WHEN full_works THEN 'FULL' ELSE 'DEFAULT' END));
    INSERT INTO millrace.identities VALUES (relation, seen -> 'identity', jsonb_build_object('kind', CASE WHEN full_works THEN 'f' ELSE 'd' END));
    RETURN true;
END $$;

-- pg_locks is asked last, since it grows with the transaction.
CREATE OR REPLACE FUNCTION millrace.holds_exclusively(id oid) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    IF millrace.is_freshly_named(id) THEN
        RETURN true;
    END IF;
    RETURN EXISTS (SELECT FROM pg_locks WHERE relation = id AND pid = pg_backend_pid() AND mode = 'AccessExclusiveLock');
END $$;

CREATE OR REPLACE FUNCTION millrace.set_membership(orders jsonb, relation regclass, verb text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF NOT millrace.claim_publication((orders ->> 'publication')::name) THEN
        RAISE lock_not_available USING MESSAGE = 'another transaction is changing the publication';
    END IF;
    PERFORM millrace.lock_table(relation, 'SHARE UPDATE EXCLUSIVE');
    PERFORM millrace.run_unannounced(format('ALTER PUBLICATION %I %s TABLE ONLY %s', orders ->> 'publication', verb, relation));
END $$;

-- Publishes a table if it can, and says so. No writer may have it open.
CREATE OR REPLACE FUNCTION millrace.admit_table(orders jsonb, seen jsonb, wants_full boolean) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    relation constant oid := seen ->> 'id';
BEGIN
    IF NOT ((orders -> 'may_alter')::boolean AND seen @> '{"owned": true, "readable": true, "row_security": false}') THEN
        RETURN false;
    ELSIF NOT millrace.holds_exclusively(relation) THEN
        RETURN false;
    ELSIF NOT millrace.claim_publication((orders ->> 'publication')::name) THEN
        RETURN false;
    ELSIF NOT millrace.fit_identity(seen, wants_full) THEN
        RETURN false;
    END IF;
    PERFORM millrace.set_membership(orders, relation, 'ADD');
    RETURN true;
END $$;

-- Mends the identity of a table that a pipeline publishes. If it may admit, it publishes a selected table, and says so.
CREATE OR REPLACE FUNCTION millrace.fit_table(orders jsonb, relation oid, may_admit boolean) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    place constant jsonb := millrace.place_of(relation);
    member constant boolean := millrace.is_member(orders, relation);
    seen jsonb;
    wants_full boolean;
BEGIN
    IF place IS NULL OR (place -> 'partitioned')::boolean OR (place -> 'unlogged')::boolean THEN
        RETURN false;
    ELSIF NOT (member OR may_admit AND millrace.selects_table(orders, place)) THEN
        RETURN false;
    END IF;
    seen := millrace.survey_table((orders ->> 'publication')::name, relation);
    wants_full := NOT millrace.condition_holds(orders -> 'keyed', place);
    IF NOT member THEN
        IF millrace.admit_table(orders, seen, wants_full) THEN
            RETURN true;
        END IF;
        -- Rules go by every name that it has had, and the watcher would see only the last.
        INSERT INTO millrace.announced VALUES (orders ->> 'pipeline', orders ->> 'site', relation::bigint, pg_current_wal_insert_lsn(),
            jsonb_build_object('missed', true, 'family', seen -> 'family'));
    ELSIF (seen -> 'owned')::boolean THEN
        IF NOT millrace.fit_identity(seen, wants_full) THEN
            -- Unpublished, a table needs no identity, so the application carries on.
            PERFORM millrace.set_membership(orders, relation, 'DROP');
        END IF;
    END IF;
    RETURN false;
END $$;
