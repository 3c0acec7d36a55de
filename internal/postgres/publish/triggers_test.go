package publish_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/millrace-db/millrace/internal/finding"
	"github.com/millrace-db/millrace/internal/postgres/session"
)

const countTriggers = "SELECT count(*) FROM pg_event_trigger WHERE evtenabled = 'A'"

func TestSuperuserCreatesAndMendsTheTriggers(t *testing.T) {
	onEachVersion(t, func(s *source) {
		s.conn = s.connect(s.server.URL(s.name), session.Qualified)
		s.expectFinding(finding.Pending, "create the event triggers")
		s.prepare()
		for _, damage := range []string{"ALTER EVENT TRIGGER millrace_drop ENABLE", "DROP FUNCTION millrace.on_command, millrace.place_of CASCADE"} {
			s.exec(s.admin, damage)
			s.run("CREATE TABLE t (); DROP TABLE t")
			s.sync()
			s.expect(countTriggers, "5")
		}
		s.listen().script("CREATE TABLE t ()", "t:none ()")
		if findings := s.check(finding.Note); len(findings) != 1 {
			s.Errorf("the notes are %v", findings)
		}
	})
}

func TestPipelinesShareTheTriggers(t *testing.T) {
	onEachVersion(t, func(s *source) {
		other := *s
		other.Pipeline, other.Keyed = "other", everyTable
		other.choose("public.both")
		s.prepare()
		s.addTriggers()
		other.prepare()
		s.run(`CREATE TABLE "both" (id int PRIMARY KEY); CREATE TABLE one (id int)`)
		other.sync()
		other.expectPublished("both")
		s.expect(identitiesQuery, "both:f one:f")
		s.teardown()
		s.expect(countTriggers, "5")
		s.expect(identitiesQuery, "both:d one:d")
		s.run(`DROP TABLE "both"; CREATE TABLE "both" (id int)`)
		other.teardown()
		s.expect(countTriggers, "0")
		s.expect(identitiesQuery, "both:d one:d")
		s.expectUntouched()
	})
}

func TestTriggerKeepsTablesUpdatable(t *testing.T) {
	withTriggers(t, "CREATE TABLE whole (id int PRIMARY KEY, v int)", nil, func(a *announcing) {
		a.Keyed = a.set("public.k*")
		a.sync()
		a.script(
			"CREATE TABLE keyed (id int PRIMARY KEY, v int); CREATE TABLE keyless (id int, v int)", "keyed:none (); keyless:none ()",
			"ALTER TABLE whole REPLICA IDENTITY NOTHING", "",
		)
		a.expect(identitiesQuery, "keyed:d keyless:f whole:f")
		a.told("ALTER TABLE keyed DROP CONSTRAINT keyed_pkey; CREATE PUBLICATION theirs FOR TABLE whole (id, v)", "keyed:kept (); whole:kept ()")
		a.write("keyed", "keyless", "whole")
		a.expect(identitiesQuery, "keyed:f keyless:f whole:d")

		// The watcher's own changes of identity are announced too.
		a.run("DROP PUBLICATION theirs; ALTER TABLE keyless ADD PRIMARY KEY (id)")
		a.heard()
		before := a.listings()
		a.sync()
		if got := a.heard(); got != "keyless:kept (); whole:kept ()" {
			a.Errorf("the watcher announced %s", got)
		}
		for name, listing := range a.listings() {
			if listing.Since != before[name].Since {
				a.Errorf("Since of %s rose because %s", name, listing.Reason)
			}
		}
		a.expect(identitiesQuery, "keyed:f keyless:d whole:f")
		if a.major >= 18 {
			a.told("ALTER TABLE keyed ADD g int GENERATED ALWAYS AS (v) VIRTUAL; ALTER TABLE whole ADD g int GENERATED ALWAYS AS (v) VIRTUAL", "whole:kept ()")
			a.write("keyed", "whole")
		}
	})
}

func TestOrdinaryRoleForgesNothing(t *testing.T) {
	onEachVersion(t, func(s *source) {
		s.run("CREATE TABLE t (id int)")
		s.exec(s.conn, `ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO @_app, PUBLIC; ALTER DEFAULT PRIVILEGES GRANT ALL ON FUNCTIONS TO @_app;
			ALTER DEFAULT PRIVILEGES GRANT USAGE ON SCHEMAS TO @_app`)
		s.prepare()
		s.addTriggers()
		s.sync()
		for _, sql := range []string{
			"INSERT INTO millrace.revisions VALUES ('shop', 'prod', '0/0', '{}')", "INSERT INTO millrace.underway VALUES ('[]')",
			"DELETE FROM millrace.announced", "UPDATE millrace.publishers SET orders = NULL", "SELECT millrace.restate_table('shop', 'prod', 0, '')",
			"CREATE TRIGGER x AFTER INSERT ON t EXECUTE FUNCTION millrace.on_respelling()",
		} {
			if _, err := s.app.Exec(s.Context(), sql); session.State(err) != "42501" {
				s.Errorf("%s: %v", sql, err)
			}
		}
		a := s.listen()
		a.script(
			"SET millrace.dropped = '(0,1)'; ALTER TABLE t ADD a int", "t:kept ()",
			"CREATE TEMP TABLE pg_class (); CREATE DOMAIN pg_temp.text AS int CHECK (false); SET search_path = pg_temp, public; ALTER TABLE t ADD b int", "t:kept ()",
			"SET millrace.dropped = 'nonsense'; SET millrace.floor = 'nonsense'; CREATE TABLE public.u ()", "u:none ()",
			"SET millrace.announcing = 'on'; CREATE VIEW public.v AS SELECT 1", "(v)",
			"SET millrace.announcing = '(0,1)'; ALTER TABLE t ADD c int", "t:kept ()",
		)
	})
}

func TestNewTableMayBecomeUnlogged(t *testing.T) {
	withTriggers(t, `CREATE TABLE filled AS SELECT 1 AS id; CREATE SCHEMA s; CREATE TABLE s."Odd ""one" (); CREATE TABLE twin (); CREATE TABLE s.twin ()`, nil, func(a *announcing) {
		a.run("CREATE TABLE t (id int); INSERT INTO t VALUES (1); ALTER TABLE t ADD v int; ALTER TABLE IF EXISTS ONLY T ADD w int, SET UNLOGGED")
		a.run(`DO $$ BEGIN EXECUTE format('alter table s.%I set unlogged', 'Odd "one'); END $$`)
		a.heard()
		a.told("SET search_path = s, public; ALTER TABLE twin SET UNLOGGED", "-1 ()")
		if _, err := a.app.Exec(a.Context(), "ALTER TABLE filled SET UNLOGGED"); err == nil {
			a.Error("a table with rows has left the publication")
		}
		a.sync()
		a.expectPublished("filled", "twin")
		a.heard()
		a.told("ALTER TABLE t SET LOGGED", "t:unlogged ()")
	})
}

func TestOpenMigrationHoldsUpNoOther(t *testing.T) {
	withTriggers(t, "CREATE TABLE t (id int)", nil, func(a *announcing) {
		first := a.connectApp()
		a.exec(first, "BEGIN; CREATE TABLE one ()")
		a.run("BEGIN; ALTER TABLE t ADD v int")
		// With so short a deadlock_timeout, the first would be the victim of a trigger that queued behind it.
		a.exec(a.admin, "GRANT SET ON PARAMETER deadlock_timeout TO @_app")
		a.exec(first, "SET deadlock_timeout = '100ms'")
		done := make(chan error)
		go func() {
			_, err := first.Exec(a.Context(), "ALTER TABLE t ADD w int; COMMIT")
			done <- err
		}()
		a.run("CREATE TABLE two (secret int); CREATE TABLE three (); ALTER TABLE two RENAME secret TO plain; COMMIT")
		a.must(<-done)
		a.sync()
		a.expectPublished("one", "t", "three", "two")
		if names := a.listings()["two"].Past.Columns; len(names) != 2 {
			a.Errorf("the column has been called %v", names)
		}
	})
}

func TestCancelPassesThroughTheTrigger(t *testing.T) {
	withTriggers(t, "CREATE TABLE t (id int)", nil, func(a *announcing) {
		a.exec(a.admin, "BEGIN; LOCK millrace.publishers")
		a.run("SET statement_timeout = '50ms'")
		if _, err := a.app.Exec(a.Context(), "ALTER TABLE t ADD v int"); session.State(err) != "57014" {
			a.Errorf("got %v", err)
		}
		a.run("RESET statement_timeout; ALTER TABLE t ADD v int")
		a.exec(a.admin, "COMMIT")
	})
}

func TestAnotherPipelinesApplyIsAnnounced(t *testing.T) {
	withTriggers(t, "", nil, func(a *announcing) {
		a.exec(a.conn, "CREATE TABLE millrace.tables (schema_name text, table_name text, state text, filled boolean DEFAULT false)")
		a.exec(a.admin, "SET session_replication_role = replica; SET ROLE @_millrace")
		a.exec(a.admin, `SET LOCAL millrace.loading = on; CREATE TABLE filling (id int); INSERT INTO millrace.tables VALUES ('public', 'filling', 'loading')`)
		a.exec(a.admin, "CREATE INDEX ON filling (id); ALTER TABLE filling ADD PRIMARY KEY (id); CREATE TABLE millrace.stage (); DROP TABLE millrace.stage; CREATE TABLE t ()")
		if got := a.heard(); got != "t:none ()" {
			a.Errorf("got %s", got)
		}
	})
}

func TestTriggersOfACopyDoNothing(t *testing.T) {
	withTriggers(t, "CREATE TABLE t (id int)", nil, func(a *announcing) {
		dump, err := exec.Command(a.server.Tool("pg_dump"), a.server.URL(a.name)).Output()
		a.must(err)
		restored := newSource(a.T, a.server)
		psql := exec.Command(a.server.Tool("psql"), "-v", "ON_ERROR_STOP=1", a.server.URL(restored.name))
		psql.Stdin = strings.NewReader(string(dump))
		if output, err := psql.CombinedOutput(); err != nil {
			a.Fatalf("%v: %s", err, output)
		}
		// This is how the source looks to a standby that was promoted with its slot.
		a.exec(a.admin, "UPDATE millrace.publishers SET timeline = '00000000'")
		for _, s := range []*source{restored, a.source} {
			s.exec(s.admin, "CREATE TABLE u (id int); ALTER TABLE t ALTER id TYPE text; DROP TABLE t")
			s.expect(countTriggers, "5")
			s.expect(identitiesQuery, "u:d")
			s.expect("SELECT count(*) FROM (SELECT FROM millrace.revisions UNION ALL SELECT FROM millrace.announced UNION ALL SELECT FROM millrace.underway) r", "0")
		}
	})
}
