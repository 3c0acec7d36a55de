-- Where they can, the triggers ask for locks without queueing. A queued request could close a cycle, however briefly,
-- and the server would then end whichever transaction it checks first: the application's.

-- Sleeps before another try, or says to give up. A session that has lately given up does so at once,
-- so that one long transaction elsewhere does not slow each statement of a migration.
CREATE OR REPLACE FUNCTION millrace.tries_again(since timestamptz) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    second constant bigint := extract(epoch FROM clock_timestamp());
BEGIN
    IF second - substring(current_setting('millrace.gave_up', true) FROM '^\d{1,18}$')::bigint BETWEEN 0 AND 10
        OR clock_timestamp() > since + interval '250 ms' THEN
        RETURN false;
    END IF;
    PERFORM pg_sleep(0.002);
    RETURN true;
END $$;

CREATE OR REPLACE FUNCTION millrace.lock_table(relation regclass, mode text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    since constant timestamptz := clock_timestamp();
BEGIN
    LOOP
        BEGIN
            EXECUTE format('LOCK TABLE ONLY %s IN %s MODE NOWAIT', relation, mode);
            RETURN;
        EXCEPTION WHEN lock_not_available THEN
            IF NOT millrace.tries_again(since) THEN
                RAISE;
            END IF;
        END;
    END LOOP;
END $$;

-- Changing a publication's tables locks it until the commit, and has no NOWAIT. So all who do that take this lock first.
CREATE OR REPLACE FUNCTION millrace.claim_publication(publication name) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    since constant timestamptz := clock_timestamp();
BEGIN
    WHILE NOT pg_try_advisory_xact_lock({{.PublicationLock}}, hashtext(publication)) LOOP
        IF NOT millrace.tries_again(since) THEN
            PERFORM set_config('millrace.gave_up', extract(epoch FROM clock_timestamp())::bigint::text, false);
            RETURN false;
        END IF;
    END LOOP;
    RETURN true;
END $$;
