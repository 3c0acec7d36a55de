package e2e

import "testing"

func TestReloadInPlace(t *testing.T) {
	eachVersion(t, func(t *testing.T, s server) {
		p := bankPipeline(t, s)
		p.source.sql("ALTER TABLE pgbench_history ADD FOREIGN KEY (aid) REFERENCES pgbench_accounts")
		stop := p.source.trade()
		p.startAll()
		p.wait()
		p.target.sql(`CREATE VIEW rich AS SELECT aid FROM pgbench_accounts WHERE bid = 99; GRANT SELECT ON pgbench_accounts TO PUBLIC;
			UPDATE pgbench_accounts SET bid = 99 WHERE aid <= 5; INSERT INTO pgbench_accounts VALUES (-1, 99, 0)`)
		const surroundings = `SELECT oid, relacl, (SELECT count(*) FROM pg_constraint WHERE confrelid = c.oid AND convalidated)
			FROM pg_class c WHERE relname = 'pgbench_accounts'`
		before, tellersLoadedAt := p.target.sql(surroundings), p.status(0).table("public.pgbench_tellers").LoadedAt

		// While the reload waits for snapshot, readers keep the old rows and the other tables stream.
		p.stop("snapshot")
		requireMentions(t, p.launch("millrace instantiate public.acounts").requireExit(1), "public.acounts")
		p.run("millrace instantiate public.pgbench_accounts")
		if table := p.status(0).table("public.pgbench_accounts"); table.State != "waiting" || table.Progress != 0 {
			t.Errorf("status has %+v", table)
		}
		p.target.await("SELECT state FROM millrace.tables WHERE table_name = 'pgbench_accounts'", "waiting")
		p.target.awaitTrades()
		p.target.require("SELECT count(*) FROM rich", "6")

		p.start("snapshot")
		eventually(t, "the rows are replaced", func() bool {
			got := p.target.sql("SELECT count(*), (SELECT count(*) FROM rich) FROM pgbench_accounts")
			if got != "100001|6" && got != "100000|0" {
				t.Fatalf("a reader saw %s", got)
			}
			return got == "100000|0"
		})
		p.run("millrace instantiate public.pgbench_history")
		p.kill("apply")
		p.start("apply")
		p.wait()
		stop()
		p.requireInStep()
		p.target.require(surroundings, before)
		p.target.require("SELECT count(*) FROM pg_tables WHERE schemaname = 'millrace' AND starts_with(tablename, 'load_')", "0")
		if p.status(0).table("public.pgbench_tellers").LoadedAt != tellersLoadedAt {
			t.Error("a table that was not named was loaded again")
		}
	})
}

func TestReloadTakesUpAChangedDefinition(t *testing.T) {
	eachVersion(t, func(t *testing.T, s server) {
		p := shopPipeline(t, s)
		p.source.sql("CREATE TYPE mood AS ENUM ('fine'); ALTER TABLE items ADD mood mood, ADD code int UNIQUE")
		p.startAll()
		p.requireStreaming()
		p.target.sql("CREATE VIEW stock AS SELECT sum(stock) FROM items")
		p.source.sql(`ALTER TYPE mood ADD VALUE 'great'; ALTER TABLE items DROP CONSTRAINT items_code_key, ADD note text DEFAULT random();
			UPDATE items SET mood = 'great', code = 1`)
		p.requireStreaming()
		p.target.require("TABLE stock", p.source.sql("SELECT sum(stock) FROM items"))
	})
}

func TestDroppedTableComesBackAsTheSourceHasItNow(t *testing.T) {
	eachVersion(t, func(t *testing.T, s server) {
		p := shopPipeline(t, s)
		p.source.sql("CREATE TYPE mood AS ENUM ('fine'); ALTER TABLE items ADD mood mood, ADD code int UNIQUE")
		p.startAll()
		p.requireStreaming()
		for _, change := range []string{
			"ALTER TABLE items DROP CONSTRAINT items_code_key; UPDATE items SET code = 1",
			"ALTER TYPE mood ADD VALUE 'great'; UPDATE items SET mood = 'great'",
		} {
			p.stop("apply")
			p.source.sql(change)
			p.target.sql("DROP TABLE items")
			p.start("apply")
			p.requireStreaming()
		}
	})
}

func TestChangedRuleLeavesNoRawValue(t *testing.T) {
	eachVersion(t, func(t *testing.T, s server) {
		p := shopPipeline(t, s)
		p.source.sql(`ALTER TABLE items ADD secret text DEFAULT 'raw';
			CREATE TABLE cards (id int PRIMARY KEY, secret text); INSERT INTO cards VALUES (1, 'raw');
			CREATE VIEW secrets AS SELECT secret FROM items; CREATE MATERIALIZED VIEW kept AS TABLE secrets`)
		p.target.sql("CREATE TABLE cards (id int PRIMARY KEY, secret text)")
		p.startAll()
		p.wait()
		const raw = "SELECT count(*) FROM (SELECT secret FROM items UNION ALL TABLE kept UNION ALL SELECT secret FROM cards) s WHERE secret = 'raw'"
		p.target.require(raw, "201")

		p.stopAll()
		p.routes[0]["rules"] = []settings{
			{"table": "public.items", "mask": settings{"secret": nil}, "add": settings{"n": settings{"value": "1", "type": "int"}}},
			{"table": "public.cards", "drop": "secret"},
		}
		p.startAll()
		p.wait()
		p.source.sell()
		p.wait()
		p.target.require(raw, "0")
		p.target.require("SELECT sum(stock * n) FROM items", p.source.sql("SELECT sum(stock) FROM items"))
	})
}

func TestOwnRowsAreReplacedOnlyOnRequest(t *testing.T) {
	eachVersion(t, func(t *testing.T, s server) {
		p := shopPipeline(t, s)
		p.routes[0]["instantiate"], p.routes[0]["tables"] = "objects", "public.items"
		p.startAll()
		p.wait()
		p.run("millrace instantiate public.items")
		p.wait()
		p.target.sql("INSERT INTO items VALUES (500, 1)")
		p.stopAll()
		p.routes[0]["rules"] = []settings{{"table": "public.items", "where": "stock > 0"}}
		p.startAll()
		p.wait()
		p.target.require("SELECT count(*) FROM items", "101")

		// A table that holds rows before it is selected is replaced once it is named.
		p.stopAll()
		p.target.sql("CREATE TABLE sales (item int, sold_at timestamptz); INSERT INTO sales VALUES (0, NULL)")
		p.routes[0] = settings{"from": "prod", "to": "replica"}
		p.startAll()
		p.requireStoppedRoute("public.sales", "already holds rows")
		p.run("millrace instantiate --all")
		p.start("apply")
		p.requireStreaming()
	})
}
