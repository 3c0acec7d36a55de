package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

// parked is what a user's script reads from `millrace errors list --json` and `show --json`.
type parked struct {
	ID          int64
	Kind, Table string
	Behind      *int64
	Count       int `json:"change_count"`
	Changes     []struct {
		Op       string
		Old, New map[string]*string
	}
}

// requireParked checks the kinds of the parked transactions, in order.
func (p *pipeline) requireParked(kinds ...string) (list []parked) {
	p.t.Helper()
	must(p.t, json.Unmarshal([]byte(p.run("millrace errors list --json")), &list))
	var got []string
	for _, entry := range list {
		got = append(got, entry.Kind)
	}
	if fmt.Sprintf("%q", got) != fmt.Sprintf("%q", kinds) {
		p.t.Fatalf("parked: %q, want %q\n%s", got, kinds, p.run("millrace errors list"))
	}
	return list
}

// awaitApplied returns once the target has applied or parked all that the source has committed.
func (p *pipeline) awaitApplied() {
	p.t.Helper()
	p.source.sql("UPDATE clock SET tick = tick + 1")
	p.target.await("TABLE clock", p.source.sql("TABLE clock"))
}

// backlog commits each line of a script while apply is stopped, so that they are folded together.
func (p *pipeline) backlog(script string) {
	p.t.Helper()
	p.stop("apply")
	p.source.sql(script)
	p.awaitCaptured()
	p.start("apply")
}

func shopWithPolicy(t *testing.T, s server, route settings, moreTables string) *pipeline {
	t.Helper()
	p := shopPipeline(t, s)
	p.source.sql("CREATE TABLE clock (tick int); INSERT INTO clock VALUES (0);" + moreTables)
	for key, value := range route {
		p.routes[0][key] = value
	}
	p.startAll()
	p.requireInStep()
	return p
}

func TestQueueParksInOrder(t *testing.T) {
	eachVersion(t, func(t *testing.T, s server) {
		p := shopWithPolicy(t, s, settings{"on_error": "queue", "compare_old": true}, "")
		p.target.sql(`DELETE FROM items WHERE id = 20; INSERT INTO items VALUES (200, 0); UPDATE items SET stock = 7 WHERE id = 30;
			ALTER TABLE items ADD CONSTRAINT small CHECK (stock <= 1000)`)
		p.backlog(`
			BEGIN; INSERT INTO sales VALUES (20, NULL); UPDATE items SET stock = 1 WHERE id IN (20, 21); COMMIT;
			UPDATE items SET id = 121 WHERE id = 21;
			UPDATE items SET stock = 2 WHERE id = 121;
			UPDATE items SET stock = 3 WHERE id = 22;
			DELETE FROM sales WHERE item = 20;
			INSERT INTO items VALUES (200, 4);
			DELETE FROM items WHERE id = 200;
			UPDATE items SET stock = 5 WHERE id = 30;
			UPDATE items SET stock = 5000 WHERE id = 40;
			UPDATE items SET stock = 6 WHERE id = 40;
			INSERT INTO sales VALUES (99, NULL);`)
		p.awaitApplied()
		list := p.requireParked("missing row", "behind", "behind", "behind", "duplicate key", "behind", "old values differ", "rejected value", "behind")
		p.target.require("SELECT string_agg(id || '=' || stock, ' ' ORDER BY id) FROM items WHERE id IN (21, 22, 121)", "21=1000 22=3")
		p.target.require("SELECT item FROM sales WHERE item > 10", "99")

		var shown parked
		must(t, json.Unmarshal([]byte(p.run(fmt.Sprint("millrace errors show --json ", list[0].ID))), &shown))
		if c := shown.Changes; len(c) != 3 || shown.Count != 3 || c[0].Op != "insert" || *c[1].Old["stock"] != "1000" || *c[1].New["stock"] != "1" {
			t.Errorf("show gave %+v", shown)
		}
		requireMentions(t, p.run(fmt.Sprint("millrace errors show ", list[0].ID)), "missing row", "(id)=(20)", `stock="1000"`)
		requireMentions(t, p.launch(fmt.Sprint("millrace errors retry ", list[2].ID)).requireExit(1), fmt.Sprint("behind ", list[1].ID))
		requireMentions(t, p.launch("millrace errors discard 999").requireExit(1), "no transaction 999")
		p.launch("millrace errors retry").requireExit(2)

		p.target.sql("INSERT INTO items VALUES (20, 1000); DELETE FROM items WHERE id = 200")
		requireMentions(t, p.launch("millrace errors retry --all").requireExit(1), "Applied: 6. Still parked: 3.")
		list = p.requireParked("old values differ", "rejected value", "behind")

		p.source.sql("BEGIN; TRUNCATE items, sales; INSERT INTO items VALUES (1, 1); COMMIT; INSERT INTO sales VALUES (3, NULL)")
		p.awaitApplied()
		p.requireParked("old values differ", "rejected value", "behind", "behind", "behind")
		p.run(fmt.Sprint("millrace errors discard ", list[0].ID, list[1].ID, list[2].ID))
		p.run("millrace errors retry --all")
		p.requireParked()
		p.requireStreaming()
	})
}

func TestRetryUnderLiveWrites(t *testing.T) {
	eachVersion(t, func(t *testing.T, s server) {
		p := bankPipeline(t, s)
		p.routes[0]["on_error"] = "queue"
		p.startAll()
		p.wait()
		p.target.sql("DELETE FROM pgbench_branches")
		stop := p.source.trade()
		p.target.await("SELECT count(*) > 200 FROM millrace.parked", "t")
		p.kill("apply")
		p.start("apply")
		p.target.sql("INSERT INTO pgbench_branches VALUES (1, 0, NULL)")
		books := audit(p.target)
		first, second := p.launch("millrace errors retry --all"), p.launch("millrace errors retry --all")
		first.requireExit(0)
		second.requireExit(0)
		p.source.awaitTrades()
		stop()
		p.requireInStep()
		p.requireParked()
		books.stop()
	})
}

func TestQueueTakesHugeTransactionsAndManyErrors(t *testing.T) {
	t.Parallel()
	p := shopWithPolicy(t, servers[0], settings{"on_error": "queue"}, "CREATE TABLE notes (id int PRIMARY KEY, body text)")
	p.target.sql("DELETE FROM items WHERE id = 20; INSERT INTO items SELECT g, 0 FROM generate_series(1002, 3000, 2) g")
	p.backlog(`BEGIN; INSERT INTO notes SELECT g, repeat('x', 10000) FROM generate_series(1, 6000) g; UPDATE items SET stock = 0 WHERE id = 20; COMMIT;
		SET synchronous_commit = off;
		DO $$ BEGIN FOR g IN 1001..3000 LOOP INSERT INTO items VALUES (g, 1); COMMIT; END LOOP; END $$; RESET synchronous_commit; UPDATE clock SET tick = 1`)
	p.awaitApplied()
	p.running["apply"].awaitOutput("to be parked from its start")
	p.target.require("SELECT (SELECT count(*) FROM notes), count(*), count(DISTINCT id) FROM millrace.parked_changes", "0|7001|1001")
	p.target.sql("INSERT INTO items VALUES (20, 1000); DELETE FROM items WHERE id > 1000 AND stock = 0")
	p.run("millrace errors retry --all")
	p.requireStreaming()
}

func TestParkedChangesSurviveADumpButNotAReload(t *testing.T) {
	t.Parallel()
	p := shopWithPolicy(t, servers[1], settings{"on_error": "queue"}, "")
	p.target.sql("DELETE FROM items WHERE id = 5")
	p.source.sell()
	p.source.sql("UPDATE items SET stock = 0 WHERE id = 5")
	p.awaitApplied()
	p.stopAll()
	restored := servers[1].newDatabase(t)
	restored.restoreFrom(p.target)
	p.target, p.urls["replica"] = restored, restored.url
	p.requireParked("missing row", "behind")

	p.start("capture", "apply")
	p.run("millrace instantiate public.items")
	p.target.await("SELECT state FROM millrace.tables WHERE table_name = 'items'", "waiting")
	requireMentions(t, p.launch("millrace errors retry --all").requireExit(1), "public.items is being loaded")
	p.start("snapshot")
	p.target.await("SELECT state FROM millrace.tables WHERE table_name = 'items'", "streaming")
	if left := p.requireParked("missing row"); left[0].Count != 10 {
		t.Errorf("%d changes are left, want the 10 sales", left[0].Count)
	}
	p.run("millrace errors retry --all")
	p.requireStreaming()
}

func TestOverwrite(t *testing.T) {
	eachVersion(t, func(t *testing.T, s server) {
		p := shopWithPolicy(t, s, settings{"on_error": "overwrite", "compare_old": true}, `
			CREATE TABLE users (id int PRIMARY KEY, email text, nick text UNIQUE NULLS NOT DISTINCT, stay int4range, EXCLUDE USING gist (stay WITH &&));
			CREATE UNIQUE INDEX ON users (lower(email)) WHERE id > 0;
			INSERT INTO users VALUES (1, 'a', 'a', '[1,5)'), (2, 'b', 'b', NULL)`)
		p.target.sql(`DELETE FROM items WHERE id IN (20, 21); DELETE FROM sales WHERE item = 1; INSERT INTO items VALUES (200, 0), (201, 0), (202, 0);
			UPDATE items SET stock = 7 WHERE id IN (30, 31); UPDATE users SET nick = 'drifted' WHERE id = 2;
			INSERT INTO users VALUES (7, 'NEW', 'x', NULL), (8, 'y', NULL, NULL), (9, 'z', 'z', '[6,9)')`)
		p.backlog(`UPDATE items SET stock = 1 WHERE id IN (20, 30); DELETE FROM items WHERE id IN (21, 31); UPDATE sales SET item = 0 WHERE item = 1;
			INSERT INTO items VALUES (200, 4), (201, 4); DELETE FROM items WHERE id = 201; UPDATE items SET id = 202 WHERE id = 22;
			INSERT INTO users VALUES (3, 'New', NULL, NULL); UPDATE users SET stay = '[1,7)' WHERE id = 1; UPDATE users SET email = 'c' WHERE id = 2`)
		p.requireInStep()

		p.target.sql("ALTER TABLE items ADD CHECK (stock <= 1000)")
		p.source.sql("UPDATE items SET stock = 5000 WHERE id = 40")
		p.requireStoppedRoute("rejected value", "(id)=(40)")
	})
}

func TestWhatNoPolicySettles(t *testing.T) {
	for name, c := range map[string]struct {
		route                  settings
		damage, change, phrase string
	}{
		"a broken trigger": {
			settings{"on_error": "queue"},
			`CREATE FUNCTION broken() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO nowhere VALUES (1); END';
			CREATE TRIGGER broken BEFORE UPDATE ON items FOR EACH ROW EXECUTE FUNCTION broken(); ALTER TABLE items ENABLE ALWAYS TRIGGER broken`,
			"UPDATE items SET stock = 0", "nowhere",
		},
		"values that were not sent": {
			settings{"on_error": "overwrite", "rules": []settings{{"table": "public.notes", "old_rows": "key"}}},
			"DELETE FROM notes", "UPDATE notes SET n = 1", "did not send all its values",
		},
		"a handler that is not there": {
			settings{"rules": []settings{{"table": "public.notes", "error_handler": "public.absent"}}},
			"", "UPDATE notes SET n = 1", "create function public.absent",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := shopWithPolicy(t, servers[0], c.route, `CREATE TABLE notes (id int PRIMARY KEY, n int, body text);
				ALTER TABLE notes ALTER body SET STORAGE EXTERNAL; INSERT INTO notes VALUES (1, 0, repeat('x', 10000))`)
			p.target.sql(c.damage)
			p.source.sql(c.change)
			p.requireStoppedRoute(c.phrase)
			p.requireParked()
		})
	}
}

func TestHandlers(t *testing.T) {
	eachVersion(t, func(t *testing.T, s server) {
		p := shopWithPolicy(t, s, settings{"on_error": "queue", "rules": []settings{
			{"table": "public.notes", "apply_handler": "public.note"},
			{"table": "public.items", "error_handler": "public.mend"},
		}}, "CREATE TABLE notes (id int PRIMARY KEY, body text)")
		p.target.sql(`CREATE TABLE calls (n serial, call text);
			CREATE FUNCTION note(op text, was notes, new notes) RETURNS void LANGUAGE sql AS
				$$ INSERT INTO calls (call) VALUES (concat_ws(' ', op, was.id, was.body, new.id, new.body)) $$;
			CREATE FUNCTION mend(op text, was jsonb, new jsonb, kind text, message text) RETURNS void LANGUAGE plpgsql AS $$ BEGIN
				INSERT INTO calls (call) VALUES (concat_ws(' ', kind, op, was ->> 'stock', new ->> 'id', new ->> 'stock'));
				IF op = 'delete' THEN RAISE 'not for me'; END IF;
			END $$;
			DELETE FROM items WHERE id IN (20, 21)`)
		p.backlog(`INSERT INTO notes VALUES (1, 'a"\,)'); UPDATE notes SET body = NULL; DELETE FROM notes; TRUNCATE notes;
			UPDATE items SET stock = 5 WHERE id IN (19, 20); DELETE FROM items WHERE id = 21`)
		p.awaitApplied()
		p.target.require("SELECT call FROM calls ORDER BY n", strings.Join([]string{
			`insert 1 a"\,)`, `update 1 a"\,) 1`, "delete 1", "truncate", "missing row update 1000 20 5",
		}, "\n"))
		p.target.require("SELECT stock FROM items WHERE id = 19", "5")
		p.requireParked("missing row")
		requireMentions(t, p.run("millrace errors list"), "not for me")
	})
}

func TestKeylessRowsAreFoundInWiderColumns(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, servers[0].newDatabase(t), servers[0].newDatabase(t))
	p.source.sql("CREATE TABLE prices (amount numeric(6,2)); INSERT INTO prices VALUES (1.5), (2)")
	p.target.sql("CREATE TABLE prices (amount numeric(12,4))")
	p.startAll()
	p.wait()
	p.source.sql("DELETE FROM prices WHERE amount = 2")
	p.wait()
	p.target.require("TABLE prices", "1.5000")
}

// Nothing may be parked or compared unequal merely for its type, nor lost by a strict fold.
func TestRowsUnderAPolicy(t *testing.T) {
	testCases(t, servers[1:], readCases(t, "*"), func(p *pipeline) {
		p.routes[0]["on_error"], p.routes[0]["compare_old"] = "queue", true
	}, "backlog")
}
