package e2e

import "testing"

func TestChangeThatDoesNotFit(t *testing.T) {
	misfits := map[string]struct {
		damage, change, wayOut string
		phrases                []string
	}{
		"missing row, mended": {
			"DELETE FROM items WHERE id = 50", "UPDATE items SET stock = 0 WHERE id BETWEEN 40 AND 60", "INSERT INTO items VALUES (50, 1000)",
			[]string{"update", "(id)=(50)", "the row is missing"},
		},
		"missing row, table dropped": {
			"DELETE FROM items WHERE id = 50", "DELETE FROM items WHERE id BETWEEN 40 AND 60", "DROP TABLE items",
			[]string{"delete", "(id)=(50)", "the row is missing"},
		},
		"duplicate key": {
			"INSERT INTO items VALUES (150, 0)", "INSERT INTO items SELECT g, 5 FROM generate_series(140, 160) g", "DELETE FROM items WHERE id = 150",
			[]string{"insert", "(id)=(150)", "duplicate key"},
		},
	}
	eachVersion(t, func(t *testing.T, s server) {
		for name, misfit := range misfits {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				p := streamingShop(t, s)
				p.stop("apply")
				p.target.sql(misfit.damage)
				// As a backlog, the transactions around the misfit are folded with it.
				p.source.sell()
				p.source.sell()
				sales := p.source.sql(countSales)
				p.source.sql("BEGIN; INSERT INTO sales VALUES (0, now());" + misfit.change + "; COMMIT")
				p.source.sell()
				p.awaitCaptured()

				p.start("apply")
				p.requireStoppedRoute(append([]string{"public.items", "mend the target", "millrace instantiate public.items"}, misfit.phrases...)...)
				p.target.require(countSales, sales)

				p.target.sql(misfit.wayOut)
				p.start("apply")
				p.requireStreaming()
			})
		}
	})
}

func TestTargetTableWithRowsIsLeftAlone(t *testing.T) {
	eachVersion(t, func(t *testing.T, s server) {
		p := shopPipeline(t, s)
		p.target.sql(shopTables + "INSERT INTO sales VALUES (7, NULL)")
		phrases := []string{"public.sales", "already holds rows", `TRUNCATE "public"."sales"`}
		requireMentions(t, p.launch("millrace check").requireExit(1), phrases...)
		p.start("capture", "snapshot")
		// The second start must not take the rows for those of its own unfinished load.
		for range 2 {
			p.start("apply")
			p.requireStoppedRoute(phrases...)
			p.target.require("TABLE sales", "7|")
		}
		p.target.sql(`TRUNCATE "public"."sales"`)
		p.start("apply")
		p.requireStreaming()
	})
}

func TestEmptyTargetTableIsUsed(t *testing.T) {
	eachVersion(t, func(t *testing.T, s server) {
		p := shopPipeline(t, s)
		p.target.sql("CREATE TABLE items (stock int, id int PRIMARY KEY); COMMENT ON TABLE items IS 'mine'")
		p.startAll()
		p.requireStreaming()
		p.target.require("SELECT obj_description('items'::regclass)", "mine")
	})
}

func TestUniqueSwapsBesideAKeylessTable(t *testing.T) {
	eachVersion(t, func(t *testing.T, s server) {
		p := shopPipeline(t, s)
		p.source.sql(`CREATE TABLE seats (id int PRIMARY KEY, number int UNIQUE); INSERT INTO seats SELECT g, g FROM generate_series(1, 400) g;
			INSERT INTO sales SELECT g FROM generate_series(101, 100000) g; CREATE INDEX ON sales (item)`)
		p.startAll()
		p.wait()
		p.stop("apply")
		p.source.sql(`DO $$ BEGIN FOR n IN 1..200 LOOP
			UPDATE seats SET number = 0 WHERE id = n; UPDATE seats SET number = n WHERE id = n + 200; UPDATE seats SET number = n + 200 WHERE id = n;
			DELETE FROM sales WHERE item = 1000 + n; COMMIT; END LOOP; END $$`)
		p.awaitCaptured()
		p.start("apply")
		p.requireInStep()
		p.stopAll()
		p.target.await("SELECT seq_scan < 50 FROM pg_stat_user_tables WHERE relname = 'sales'", "t")
	})
}
