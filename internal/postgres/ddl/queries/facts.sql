CREATE OR REPLACE FUNCTION millrace.facts(classes oid[], ids oid[]) RETURNS json
LANGUAGE plpgsql STABLE
-- This prints names as an empty path does, and keeps a temporary table from standing in for a catalog.
SET search_path = pg_catalog, pg_temp
{{settings}}
-- Each query is planned once in a session, as look-ups in indexes, however small the catalogs are then.
SET plan_cache_mode = force_generic_plan
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off SET enable_mergejoin = off
SET enable_material = off SET enable_memoize = off SET enable_indexscan = on SET enable_nestloop = on
SET join_collapse_limit = 1 SET max_parallel_workers_per_gather = 0 SET jit = off
-- Well below deadlock_timeout, so that no migration becomes a deadlock's victim.
SET lock_timeout = '250ms'
AS $facts$
DECLARE
    asked_classes oid[];
    asked_ids oid[];
    scope_ids oid[];
    readings text;
BEGIN
    -- Every query takes classes and ids as its $1 and $2.
    {{addresses "asked"}} INTO classes, ids;
    asked_classes := classes;
    asked_ids := ids;
    readings := {{readings "wanted"}};

    {{addresses "scope"}} INTO classes, ids;
    scope_ids := ids;
    readings := concat_ws(',', readings,
        {{readings "candidates" "dependencies" "piece_traits" "piece_triggers" "piece_dependencies" "piece_comments"}});

    BEGIN
        {{addresses "wholes"}} INTO classes, ids;
        readings := concat_ws(',', readings, {{readings "objects" "piece_shapes"}});
        BEGIN
            readings := concat_ws(',', readings, {{readings "piece_statements"}});
        EXCEPTION WHEN lock_not_available THEN
            -- A view that is only used or mentioned reads a table that someone has locked.
            classes := asked_classes;
            ids := asked_ids;
            readings := concat_ws(',', readings, {{readings "piece_statements"}});
        END;

        ids := ARRAY(SELECT id FROM unnest(asked_classes, asked_ids) a(class, id) WHERE class = 'pg_class'::regclass);
        ids := ARRAY({{include "lineage"}}) || ARRAY(SELECT oid FROM pg_class WHERE oid = ANY (scope_ids) AND relkind = 'c');
        readings := concat_ws(',', readings, {{readings "relations" "columns" "constraints" "indexes"}});

        -- Rolling the block back frees the locks that printing takes, and keeps the variables.
        RAISE SQLSTATE 'MR000';
    EXCEPTION WHEN SQLSTATE 'MR000' THEN
        RETURN '{' || readings || '}';
    END;
END
$facts$
