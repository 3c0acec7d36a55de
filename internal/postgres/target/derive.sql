-- millrace_query belongs to the powerless role while it runs. Inside such a function, no SET ROLE can undo that.
CREATE FUNCTION pg_temp.millrace_query(shape anyelement, query text, names text[], settings text[]) RETURNS SETOF anyelement
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM set_config(name, setting, true) FROM unnest(names, settings) AS s (name, setting);
    RETURN QUERY EXECUTE query;
END
$$;
GRANT EXECUTE ON FUNCTION pg_temp.millrace_query TO PUBLIC;

-- millrace_derive keeps nothing but the rows: its block is rolled back, and with it the
-- role, the grants, and every setting, cursor and object that the query may have left.
CREATE FUNCTION pg_temp.millrace_derive(shape anyelement, preparations text[], query text, names text[], settings text[]) RETURNS SETOF anyelement
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '5s' AS $$
DECLARE
    preparation text;
    finished boolean := false;
BEGIN
    BEGIN
        FOREACH preparation IN ARRAY preparations LOOP
            EXECUTE preparation;
        END LOOP;
        SET LOCAL transaction_read_only = on;
        RETURN QUERY SELECT * FROM pg_temp.millrace_query(shape, query, names, settings);
        finished := true;
        RAISE SQLSTATE 'MR000';
    EXCEPTION WHEN SQLSTATE 'MR000' THEN
        IF NOT finished THEN
            RAISE;
        END IF;
    END;
END
$$;
