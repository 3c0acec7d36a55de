package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// comparison is what a user's script reads from `millrace compare --json` or `millrace repair --json`.
type comparison struct {
	Equal  bool
	Routes []struct {
		Tables []struct {
			Table, State            string
			Missing, Extra, Changed int
		}
	}
}

// requireFindings runs compare or repair, and checks each table that is not plainly equal: its state, and its missing, extra and changed rows.
func (p *pipeline) requireFindings(command string, exit int, want ...string) {
	p.t.Helper()
	var c comparison
	output := p.launch("millrace " + command + " --json --log-level error").requireExit(exit)
	must(p.t, json.Unmarshal([]byte(output), &c))
	var got []string
	for _, table := range c.Routes[0].Tables {
		if table.State != "equal" {
			got = append(got, fmt.Sprint(strings.TrimPrefix(table.Table, "public."), " ", table.State, " ", table.Missing, table.Extra, table.Changed))
		}
	}
	if strings.Join(got, "\n") != strings.Join(want, "\n") || c.Equal != (exit == 0) {
		p.t.Fatalf("%s found:\n%s\nwant:\n%s\n%.3000s", command, strings.Join(got, "\n"), strings.Join(want, "\n"), output)
	}
}

// requireRepair checks that compare finds these differences, that repair mends the same, and that none is left.
func (p *pipeline) requireRepair(want ...string) {
	p.t.Helper()
	p.requireFindings("compare", 1, want...)
	p.requireFindings("repair", 0, strings.Split(strings.ReplaceAll(strings.Join(want, "\n"), " different ", " repaired "), "\n")...)
	p.requireFindings("compare", 0)
}

// acrossVersions leads from the oldest version to the newest. Nothing is started.
func acrossVersions(t *testing.T, setup string) *pipeline {
	t.Parallel()
	p := newPipeline(t, servers[0].newDatabase(t), servers[len(servers)-1].newDatabase(t))
	p.source.sql(setup)
	return p
}

func TestCompareAndRepairUnderLoad(t *testing.T) {
	eachVersion(t, func(t *testing.T, s server) {
		p := newPipeline(t, s.newBank(t), s.newDatabase(t))
		if s.major == majors[0] {
			p.embedBroker()
		}
		// Pgbench never touches these.
		p.source.sql(`INSERT INTO pgbench_accounts SELECT -g, 1, 0, '' FROM generate_series(1, 3) g;
			INSERT INTO pgbench_history (tid, delta) SELECT -1, 0 FROM generate_series(1, 3)`)
		p.startAll()
		p.wait()
		stop := p.source.trade()
		p.requireFindings("compare", 0)
		p.target.sql(`DELETE FROM pgbench_accounts WHERE aid = -1; UPDATE pgbench_accounts SET filler = 'x' WHERE aid = -2;
			INSERT INTO pgbench_accounts VALUES (-9, 1, 0); INSERT INTO pgbench_history (tid, delta) VALUES (-1, 0), (-1, 0)`)
		p.requireRepair("pgbench_accounts different 1 1 1", "pgbench_history different 0 2 0")
		stop()
		p.requireInStep()
	})
}

func TestCompareAgreesOnEveryCase(t *testing.T) {
	p, cases := acrossVersions(t, ""), readCases(t, "*")
	for _, c := range cases {
		p.source.sql(c.setup + "\n" + c.changes)
	}
	p.startAll()
	p.wait()
	p.requireFindings("compare", 0)
	// Then every value goes the way of a repair.
	p.target.sql(`SET session_replication_role = replica;
		SELECT format('DELETE FROM ONLY %s', relation) FROM millrace.tables \gexec`)
	p.run("millrace repair")
	p.requireInStep()
}

// Each pair is equal to the type's own equality or hash, or to a careless hash of the row.
var lookalikes = [][3]string{
	{"numeric", "1.0", "1.00"}, {"numeric", "5", "-5"}, {"float8", "0", "-0"}, {"real", "0", "-0"},
	{"bigint", "1", "4294967296"}, {"timestamp", "2000-01-01 00:00:00.000001", "2000-01-01 01:11:34.967296"},
	{"interval", "1 mon", "30 days"}, {"timetz", "12:00+01", "11:00+00"}, {"bpchar", "a", "a "}, {"text COLLATE loose", "a", "A"},
	{"jsonb", "1.0", "1.00"}, {"numeric[]", "{1.0}", "{1.00}"}, {"int[]", "{1}", "[2:2]={1}"}, {"box", "(2,2),(0,0)", "(4,1),(0,0)"},
	{"mood", "sad", "glad"}, {"inet", "10.0.0.1", "10.0.0.1/8"},
}

func TestCompareTellsLookalikesApart(t *testing.T) {
	setup := `CREATE TYPE mood AS ENUM ('sad', 'glad');
		CREATE COLLATION loose (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
		CREATE TABLE w_across (id int PRIMARY KEY, a int, b date); INSERT INTO w_across VALUES (1, 1, '2020-01-01'), (2, 2, '2020-01-02');
		CREATE TABLE x_within (a int, b int, c date, d date); INSERT INTO x_within VALUES (1, 2, '2020-01-01', '2020-01-02'), (3, 3, '2020-01-01', NULL);
		CREATE TABLE y_empty (id int PRIMARY KEY, a text, b bytea, c int); INSERT INTO y_empty VALUES (1), (2), (3);
		CREATE TABLE z_twins (a int); INSERT INTO z_twins VALUES (1), (1);`
	edits := `UPDATE w_across SET a = 3 - a; UPDATE x_within SET c = d, d = c; UPDATE z_twins SET a = 2;
		UPDATE y_empty SET a = '' WHERE id = 1; UPDATE y_empty SET b = '' WHERE id = 2; UPDATE y_empty SET c = 0 WHERE id = 3;`
	var want []string
	for i, l := range lookalikes {
		setup += fmt.Sprintf("CREATE TABLE t%02d (id int PRIMARY KEY, v %s); INSERT INTO t%02[1]d VALUES (1, '%[3]s');", i, l[0], l[1])
		edits += fmt.Sprintf("UPDATE t%02d SET v = '%s';", i, l[2])
		want = append(want, fmt.Sprintf("t%02d different 0 0 1", i))
	}
	p := acrossVersions(t, setup)
	p.startAll()
	p.wait()
	p.target.sql(edits)
	p.requireRepair(append(want, "w_across different 0 0 2", "x_within different 2 2 0", "y_empty different 0 0 3", "z_twins different 2 2 0")...)
	p.requireInStep()
}

func TestRepairOfAwkwardTables(t *testing.T) {
	p := acrossVersions(t, `
		CREATE TABLE seats (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, seat int UNIQUE, twice int GENERATED ALWAYS AS (seat * 2) STORED);
		INSERT INTO seats (seat) VALUES (1), (2), (3);
		CREATE TABLE tickets (seat int REFERENCES seats ON DELETE CASCADE); INSERT INTO tickets VALUES (1), (2);
		CREATE TABLE parts (id int PRIMARY KEY) PARTITION BY RANGE (id);
		CREATE TABLE parts_low PARTITION OF parts FOR VALUES FROM (0) TO (10); CREATE TABLE parts_rest PARTITION OF parts DEFAULT;
		INSERT INTO parts VALUES (1), (11); ALTER TABLE parts ADD CHECK (id > 5) NOT VALID;
		CREATE TABLE nothing (); INSERT INTO nothing DEFAULT VALUES;
		CREATE TABLE many (id int PRIMARY KEY, body text); INSERT INTO many SELECT g, repeat('x', 300) FROM generate_series(1, 40000) g;
		CREATE TABLE wider (id int PRIMARY KEY, price numeric(6, 1), ratio real, code char(2), flag bool);
		INSERT INTO wider VALUES (1, 1.5, 1e6, 'a', true), (2, 2, 0.1, NULL, false)`)
	p.target.sql("CREATE TABLE wider (note text DEFAULT 'new', flag text, code char(4), ratio float8, price numeric(9, 3), id bigint PRIMARY KEY)")
	p.startAll()
	p.wait()
	p.requireFindings("compare", 0)
	p.target.sql(`UPDATE seats SET seat = -seat; UPDATE seats SET seat = 3 + seat WHERE id < 3; UPDATE seats SET seat = 3 WHERE id = 3;
		UPDATE parts SET id = 12 WHERE id = 1; INSERT INTO nothing DEFAULT VALUES; UPDATE many SET body = 'y' WHERE id > 5;
		UPDATE wider SET note = 'mine', price = 1.501 WHERE id = 1; DELETE FROM wider WHERE id = 2`)
	output := p.launch("millrace compare public.wider public.many --limit 2").requireExit(1)
	requireMentions(t, output, "changed (id)=(1): price is 1.501, not 1.500", "missing (id)=(2)", "and 39993 more")
	p.requireRepair("many different 0 0 39995", "nothing different 0 1 0", "parts_low different 1 0 0", "parts_rest different 0 1 0",
		"seats different 0 0 2", "wider different 1 0 1")
	p.target.require("SELECT string_agg(note, ' ' ORDER BY id) FROM wider", "mine new")
	p.target.require("SELECT count(*) FROM pg_constraint WHERE NOT convalidated", "3")
	p.target.require("SELECT sum(id * twice), (SELECT count(*) FROM tickets) FROM seats", "28|2")

	requireMentions(t, p.launch("millrace compare public.nowhere").requireExit(1), "no replicated table matches public.nowhere")
	p.target.sql("DROP TABLE nothing; ALTER TABLE wider ALTER price TYPE numeric(9)")
	p.requireFindings("compare", 1, "nothing not compared 0 0 0", "wider not compared 0 0 0")
}

func TestCompareWithRules(t *testing.T) {
	p := acrossVersions(t, `
		CREATE TABLE users (email text PRIMARY KEY, region text, card text, phone text, salary numeric(8, 2), total numeric);
		INSERT INTO users SELECT 'secret' || g, CASE WHEN g < 4 THEN 'EU' END, 'secret', 'secret', 7, g FROM generate_series(1, 6) g;
		CREATE TABLE notes (id int PRIMARY KEY, body text, draft text); INSERT INTO notes VALUES (1, 'a', 'secret'), (2, 'b', 'secret')`)
	p.routes[0]["mask_key"] = "a key for this test and nothing else"
	p.routes[0]["rules"] = []settings{
		{
			"table": "public.users", "to": "crm.people", "where": "region = 'EU'", "drop": []string{"card"}, "rename": settings{"total": "amount"},
			"mask": settings{"email": "hash", "phone": nil, "salary": settings{"value": "1"}},
			"add":  settings{"gross": settings{"expression": "total / 3", "type": "numeric(9,2)"}, "at": "commit_time", "site": "origin"},
		},
		{"table": "public.notes", "drop": []string{"draft"}, "rename": settings{"body": "text"}, "add": settings{"at": "commit_time"}},
	}
	p.startAll()
	p.wait()
	p.source.sql("UPDATE users SET total = total + 10; UPDATE notes SET body = 'c' WHERE id = 2")
	p.requireFindings("compare", 0)
	p.target.sql(`UPDATE crm.people SET phone = 'secret' WHERE amount = 11; UPDATE crm.people SET email = 'secret2' WHERE amount = 12;
		UPDATE notes SET text = 'z' WHERE id = 1`)
	if output := p.launch("millrace compare").requireExit(1); strings.Contains(output, "secret") {
		t.Errorf("a masked value is shown:\n%s", output)
	}
	p.requireRepair("notes different 0 0 1", "users different 1 1 1")
	p.target.require("SELECT count(*), count(phone), count(at), sum(gross) FROM crm.people", "3|0|3|12.00")
}

func TestRepairRestartsAStoppedRoute(t *testing.T) {
	eachVersion(t, func(t *testing.T, s server) {
		p, program := shopPipeline(t, s), "apply"
		p.source.sql("ALTER TABLE items ADD manual text; ALTER TABLE items ALTER manual SET STORAGE EXTERNAL; UPDATE items SET manual = repeat('x', 9000) WHERE id = 1")
		if s.major == majors[0] {
			p.routes[0]["rules"] = []settings{{"table": "public.items", "old_rows": "key"}}
		} else {
			p.embedBroker()
			program = allInOne
		}
		p.startAll()
		p.wait()
		p.target.sql("DELETE FROM items WHERE id IN (1, 50); INSERT INTO items VALUES (101, 5)")
		p.source.sell()
		p.requireStop(program, "missing row")
		p.source.sql("INSERT INTO items VALUES (101, 6)")
		p.source.sell()

		requireMentions(t, p.launch("millrace compare").requireExit(1), "missing (id)=(50)", "the route has stopped", "still to be applied")
		requireMentions(t, p.launch("millrace repair public.sales").requireExit(1), "missing row")
		requireMentions(t, p.run("millrace repair"), "missing (id)=(50)", "Start its programs again")
		p.target.requireEqualTo(p.source)
		p.start(program)
		p.requireStreaming()
	})
}

func TestCompareAndRepairWithNothingRunning(t *testing.T) {
	t.Parallel()
	p := shopPipeline(t, servers[0])
	requireMentions(t, p.launch("millrace compare").requireExit(1), "no copy yet")
	p.startAll()
	p.wait()
	p.stopAll()
	p.target.sql("DELETE FROM sales WHERE item = 1")
	p.requireRepair("sales different 1 0 0")

	p.addRoute("prod", "annex", servers[0].newDatabase(t))
	slices.Reverse(p.routes)
	requireMentions(t, p.launch("millrace compare").requireExit(1), "prod->annex: the target has no copy yet", "public.sales")
	p.routes = p.routes[1:]
	p.startAll()
	p.requireStreaming()
}

func TestRepairSettlesParkedChanges(t *testing.T) {
	t.Parallel()
	p := shopPipeline(t, servers[1])
	p.routes[0]["on_error"] = "queue"
	p.startAll()
	p.wait()
	p.target.sql("DELETE FROM items WHERE id = 1")
	p.source.sell()
	requireMentions(t, p.launch("millrace compare").requireExit(1), "1 parked transactions")
	p.requireFindings("repair public.items", 0, "items repaired 1 0 9")
	p.run("millrace errors retry --all")
	p.target.require("SELECT count(*) FROM millrace.parked", "0")
	p.requireStreaming()
}

func TestCompareNeverHoldsARouteForLong(t *testing.T) {
	t.Parallel()
	// The open transaction would hold up the slots of every other test on the server.
	p := streamingShop(t, servers[1].private(t))
	open, err := p.source.connect().Begin(t.Context())
	must(t, err)
	_, err = open.Exec(t.Context(), "INSERT INTO items VALUES (500, 1)")
	must(t, err)
	comparing := p.launch("millrace compare")
	p.target.await("SELECT count(*) FROM millrace.holds WHERE seen", "1")
	p.requireStreaming()

	must(t, comparing.Signal(syscall.SIGSTOP))
	p.requireStreaming()
	must(t, comparing.Signal(syscall.SIGCONT))
	must(t, open.Commit(context.Background()))
	comparing.requireExit(0)

	p.source.sql("CREATE TABLE idle (id int)")
	p.wait()
	p.target.sql("INSERT INTO idle VALUES (1)")
	locking, err := p.target.connect().Begin(t.Context())
	must(t, err)
	_, err = locking.Exec(t.Context(), "LOCK idle IN SHARE MODE")
	must(t, err)
	repairing := p.launch("millrace repair")
	p.target.await("SELECT count(*) FROM pg_locks WHERE NOT granted AND relation = 'idle'::regclass", "1")
	p.source.sell()
	p.wait()
	must(t, locking.Rollback(t.Context()))
	repairing.requireExit(0)
}

func TestCompareRetriesAfterAMigration(t *testing.T) {
	t.Parallel()
	p := streamingShop(t, servers[0])
	// The route cannot reach the comparison's position, which leaves time to change the source after its view has opened.
	blocking, err := p.target.connect().Begin(t.Context())
	must(t, err)
	_, err = blocking.Exec(t.Context(), "LOCK millrace.checkpoints IN SHARE MODE")
	must(t, err)
	comparing := p.launch("millrace compare")
	comparing.awaitOutput("the target must reach")
	p.source.sql("TRUNCATE sales; ALTER TABLE items RENAME stock TO was; ALTER TABLE items ADD stock int")
	must(t, blocking.Rollback(t.Context()))
	comparing.requireExit(0)
}

func TestRepairSurvivesKills(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, servers[1].newBank(t), servers[0].newDatabase(t))
	p.routes[0]["on_error"] = "overwrite" // Pgbench meets the damage.
	p.startAll()
	p.wait()
	stop := p.source.trade()
	p.target.await("SELECT count(*) > 20 FROM pgbench_history", "t")
	p.target.sql(`DELETE FROM pgbench_accounts WHERE aid % 10 = 0; UPDATE pgbench_tellers SET filler = 'x';
		INSERT INTO pgbench_history SELECT * FROM pgbench_history LIMIT 20`)
	for _, victim := range []string{"millrace repair", "apply"} {
		repairing := p.launch("millrace repair")
		eventually(t, "a mend has begun", func() bool {
			return repairing.exited() || p.target.sql(`SELECT EXISTS (SELECT FROM millrace.holds WHERE expires > now()) AND EXISTS (
				SELECT FROM pg_locks JOIN pg_database d ON d.oid = database WHERE datname = current_database() AND mode = 'AccessExclusiveLock')`) == "t"
		})
		if victim != "apply" {
			repairing.Kill()
			continue
		}
		p.kill(victim)
		p.start(victim)
		repairing.requireExit(0)
	}
	stop()
	p.requireInStep()
}
