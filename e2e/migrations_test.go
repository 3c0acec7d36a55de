package e2e

import (
	"fmt"
	"regexp"
	"testing"
)

// withoutEventTriggers has the pipeline read its source as a role that may not create them.
func (p *pipeline) withoutEventTriggers() {
	p.t.Helper()
	var role string
	role, p.urls["prod"] = p.source.newRole()
	p.source.sql(fmt.Sprintf(`ALTER ROLE %s REPLICATION; GRANT CREATE ON DATABASE %s TO %[1]s;
		ALTER TABLE items OWNER TO %[1]s; ALTER TABLE sales OWNER TO %[1]s`, role, p.source.name))
}

func TestChangesWithoutEventTriggersReload(t *testing.T) {
	eachVersion(t, func(t *testing.T, s server) {
		p := shopPipeline(t, s)
		p.withoutEventTriggers()
		requireMentions(t, p.run("millrace check"), "CREATE EVENT TRIGGER")
		p.startAll()
		p.requireStreaming()
		loadedAt := p.status(0).table("public.sales").LoadedAt
		for _, change := range []string{
			"ALTER TABLE items ADD note text DEFAULT 'new'; UPDATE items SET note = 'edited' WHERE id = 1",
			"ALTER TABLE items ALTER stock TYPE int USING stock * 2",
			"ALTER TABLE items RENAME TO goods; DELETE FROM goods WHERE id = 2",
			"DROP TABLE goods",
		} {
			p.source.sql(change + "; INSERT INTO sales VALUES (1, now())")
			p.requireInStep()
		}
		if p.status(0).table("public.sales").LoadedAt != loadedAt {
			t.Error("the table that did not change was loaded again")
		}
	})
}

func TestRouteThatStopsAtSchemaChanges(t *testing.T) {
	eachVersion(t, func(t *testing.T, s server) {
		p := shopWithPolicy(t, s, settings{"schema_changes": "stop"}, "")
		p.source.sql("CREATE TEMP TABLE scratch (n int); GRANT SELECT ON items TO PUBLIC; ALTER TABLE items REPLICA IDENTITY DEFAULT")
		p.requireStreaming()
		for _, change := range []string{
			"ALTER TABLE items ADD note text", "CREATE TABLE reviews (stars int)", "CREATE VIEW stock AS TABLE items", "DROP TABLE reviews",
		} {
			p.source.sell()
			sales := p.source.sql(countSales)
			p.source.sql("BEGIN; INSERT INTO sales VALUES (1, now());" + change + "; COMMIT")
			p.source.sell()
			p.requireStoppedRoute("schema_changes: stop")
			p.target.require(countSales, sales)

			wayOut := regexp.MustCompile("apply --until [^`]+").FindString(p.status(1).Routes[0].Error)
			p.routes[0]["schema_changes"] = "follow"
			p.run(wayOut)
			p.target.require("SELECT count(*) - 1 FROM sales", sales)
			p.routes[0]["schema_changes"] = "stop"
			p.start("apply")
			p.requireInStep()
		}
	})
}

func TestRouteThatKeepsWhatIsDropped(t *testing.T) {
	eachVersion(t, func(t *testing.T, s server) {
		p := shopWithPolicy(t, s, settings{"schema_changes": "keep"}, "")
		p.source.sql("ALTER TABLE items DROP stock; INSERT INTO items VALUES (101); DROP TABLE sales")
		p.wait()
		const kept = "SELECT count(*), count(stock), (SELECT count(*) FROM sales) FROM items"
		p.target.require(kept, "101|100|10")

		p.source.sql("ALTER TABLE items ADD token float8 DEFAULT random()")
		p.wait()
		p.target.require(kept, "101|100|10")

		p.source.sql("ALTER TABLE items ADD stock text DEFAULT 'many'; CREATE TABLE sales (id int PRIMARY KEY); INSERT INTO sales VALUES (1)")
		p.wait()
		p.target.require("SELECT min(stock), count(stock_old1), (SELECT count(*) FROM sales), (SELECT count(*) FROM sales_old1) FROM items", "many|100|1|10")
	})
}

func TestTableSwappedUnderASelectedName(t *testing.T) {
	eachVersion(t, func(t *testing.T, s server) {
		p := shopPipeline(t, s)
		p.routes[0]["tables"] = []string{"public.items"}
		p.startAll()
		p.wait()
		for round := range 2 {
			p.source.sql(`CREATE TABLE items_new (LIKE items INCLUDING ALL); INSERT INTO items_new SELECT id, stock + 1 FROM items;
				BEGIN; ALTER TABLE items RENAME TO items_old; ALTER TABLE items_new RENAME TO items; DELETE FROM items WHERE id = 1; COMMIT;
				DROP TABLE items_old`)
			p.wait()
			p.target.require("SELECT count(*), max(stock) FROM items", fmt.Sprint("99|", 1001+round))
		}
	})
}

func TestMigrationsUnderLoadKeepTransactionsWhole(t *testing.T) {
	eachVersion(t, func(t *testing.T, s server) {
		p := newPipeline(t, s.newBank(t), s.newDatabase(t))
		stop := p.source.trade()
		p.startAll()
		p.wait()
		auditor := audit(p.target)
		for i := range 5 {
			p.source.sql(fmt.Sprintf(`BEGIN; LOCK pgbench_accounts, pgbench_tellers, pgbench_branches, pgbench_history;
				UPDATE pgbench_tellers SET tbalance = tbalance + 7;
				ALTER TABLE pgbench_accounts ADD c%d timestamptz DEFAULT now(); ALTER TABLE pgbench_tellers RENAME tbalance TO hidden;
				UPDATE pgbench_tellers SET hidden = hidden - 7;
				ALTER TABLE pgbench_tellers RENAME hidden TO tbalance; CREATE INDEX ON pgbench_history (aid); COMMIT`, i))
			p.source.awaitTrades()
		}
		stop()
		p.requireInStep()
		if auditor.stop(); auditor.balanced.Load() == 0 {
			t.Error("the target was never read")
		}
	})
}

func TestSchemaChangeDuringALoad(t *testing.T) {
	eachVersion(t, func(t *testing.T, s server) {
		p := shopPipeline(t, s)
		release := p.holdCopy("backup")
		p.startAll()
		p.requireStreaming()
		p.source.sql("CREATE TABLE backup AS TABLE items")
		eventually(t, "the new table is loading", func() bool { return p.status(0).table("public.backup").State == "loading" })
		p.target.require("SELECT to_regclass('backup') IS NULL", "t")
		release()
		p.source.sql("ALTER TABLE backup ADD PRIMARY KEY (id); ALTER TABLE backup RENAME stock TO was; UPDATE backup SET was = 0 WHERE id = 1")
		p.requireStreaming()
	})
}

func TestSchemaChangeOfATableWithParkedChanges(t *testing.T) {
	eachVersion(t, func(t *testing.T, s server) {
		p := shopWithPolicy(t, s, settings{"on_error": "queue"}, "")
		p.target.sql("DELETE FROM items WHERE id = 50")
		p.source.sql("UPDATE items SET stock = 0 WHERE id = 50; CREATE INDEX ON items (stock)")
		p.awaitApplied()
		p.requireParked("missing row")
		p.source.sql("ALTER TABLE items ADD note text")
		p.requireStreaming()
		p.requireParked()
	})
}

func TestTailShowsSchemaChanges(t *testing.T) {
	eachVersion(t, func(t *testing.T, s server) {
		p := streamingShop(t, s)
		p.source.sql("ALTER TABLE items ADD note varchar(5); DROP TABLE sales")
		p.wait()
		p.start("millrace tail --from-start --json")
		for _, phrase := range []string{`"note":"character varying(5)"`, `"op":"drop","schema":"public","table":"sales"`} {
			p.running["millrace tail --from-start --json"].awaitOutput(phrase)
		}
	})
}

func TestMigrationReachesACopyMadeByHand(t *testing.T) {
	eachVersion(t, func(t *testing.T, s server) {
		p := shopPipeline(t, s)
		p.source.sql("ALTER TABLE items ADD note text; CREATE VIEW notes AS SELECT note FROM items")
		p.run("millrace prepare")
		p.target.restoreFrom(p.source)
		p.run("millrace instantiate --all --at " + p.source.sql("SELECT pg_current_wal_insert_lsn()"))
		p.startAll()
		p.requireStreaming()
		checkLoads := p.watchLoads()
		p.source.sql("ALTER TABLE items DROP note CASCADE, ADD size int DEFAULT 1; CREATE INDEX ON items (size)")
		p.requireSameSchema()
		checkLoads()
	})
}

func TestSchemaChangeLeavesOtherLoadsAlone(t *testing.T) {
	eachVersion(t, func(t *testing.T, s server) {
		p := shopPipeline(t, s)
		release := p.holdCopy("sales")
		p.startAll()
		p.target.await("SELECT to_regclass('sales') IS NOT NULL AND to_regclass('items_pkey') IS NOT NULL", "t")
		const identity = "SELECT 'sales'::regclass::oid"
		before := p.target.sql(identity)
		p.source.sql("ALTER TABLE items ADD note text DEFAULT 'new'")
		p.target.await("SELECT state FROM millrace.tables WHERE table_name = 'items'", "waiting")
		release()
		p.requireStreaming()
		p.target.require(identity, before)
	})
}

func TestTableThatWasNotSentForAWhile(t *testing.T) {
	eachVersion(t, func(t *testing.T, s server) {
		p := streamingShop(t, s)
		p.stop("capture", "snapshot")
		p.routes[0]["tables"] = []string{"public.sales"}
		p.start("capture", "snapshot")
		p.requireStop("apply", "no longer sends table public.items")
		p.source.sell()

		p.stopAll()
		delete(p.routes[0], "tables")
		p.startAll()
		p.requireStreaming()
	})
}
