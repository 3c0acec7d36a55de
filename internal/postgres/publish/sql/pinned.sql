SET search_path = pg_catalog, pg_temp
{{.TextClauses}}
SET row_security = off
-- For the locks that cannot be tried without queueing. It is well below deadlock_timeout.
SET lock_timeout = '250ms'
-- Plans are kept for the session, and must stay cheap while a migration makes the catalog grow.
SET plan_cache_mode = force_generic_plan
SET enable_seqscan = off
SET enable_hashjoin = off
SET enable_mergejoin = off
SET enable_bitmapscan = off
SET enable_indexscan = on
SET enable_nestloop = on
SET enable_tidscan = on
SET max_parallel_workers_per_gather = 0
SET jit = off
