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
		p.requireStoppedRoute("public.items")
		p.run("millrace instantiate public.items")
		p.start("apply")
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
			p.source.sql(change)
			p.requireStoppedRoute("public.items")
			p.target.sql("DROP TABLE items")
			p.start("apply")
			p.requireStreaming()
		}
	})
}
