package publish_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/millrace-db/millrace/internal/lcr"
)

// raises checks that the watcher, which has not looked since before work, has t copied again.
func (a *announcing) raises(reason string, work func()) {
	a.Helper()
	before := a.listings()["t"]
	work()
	a.sync()
	if after := a.listings()["t"]; !before.Since.Before(after.Since) || !strings.Contains(after.Reason, reason) {
		a.Errorf("Since went from %s to %s because %q, want a rise because %q", before.Since, after.Since, after.Reason, reason)
	}
	a.heard()
	a.script("ALTER TABLE t ADD probe int; ALTER TABLE t DROP probe", "t:kept (); t:kept ()")
}

func TestLaterAnnouncementHidesNoEarlierChange(t *testing.T) {
	withTriggers(t, "CREATE TABLE t (id int PRIMARY KEY, v int, w int); INSERT INTO t VALUES (1, 1)", nil, func(a *announcing) {
		a.raises("columns changed", func() {
			a.exec(a.admin, "ALTER EVENT TRIGGER millrace_command DISABLE")
			a.told("ALTER TABLE t DROP w", "")
			a.addTriggers()
			a.told("ALTER TABLE t ALTER v SET DEFAULT 1", "t:kept ()")
		})
		a.raises("columns changed", func() {
			a.exec(a.admin, "BEGIN; LOCK millrace.publishers")
			a.run("ALTER TABLE t RENAME v TO x")
			a.exec(a.admin, "COMMIT")
			a.told("ALTER TABLE t ADD w int", "t:kept ()")
		})
		a.raises("rewritten", func() {
			a.told("ALTER TABLE t ALTER x TYPE int USING length(set_config('millrace.rewritten', '', true))", "")
			a.told("ALTER TABLE t ALTER x SET DEFAULT 2", "t:kept ()")
		})
		a.raises("columns changed", func() {
			a.exec(a.admin, "BEGIN; LOCK millrace.revisions")
			a.run("ALTER TABLE t DROP w")
			a.exec(a.admin, "COMMIT")
			a.told("ALTER TABLE t ALTER x DROP DEFAULT", "t:kept ()")
		})
		a.raises("columns changed", func() {
			a.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT")
			a.exec(a.admin, "ALTER TABLE t ADD y int")
			a.told("ALTER TABLE t RENAME x TO z; COMMIT", "t:kept ()") // only the other's
		})
		a.raises("publication", func() {
			a.exec(a.admin, "ALTER PUBLICATION "+a.slot().Publication+" DROP TABLE millrace.revisions")
			a.told("ALTER TABLE t DROP y", "")
		})
	})
}

func TestConcurrentIndexesAreAnnouncedAgain(t *testing.T) {
	withTriggers(t, "CREATE TABLE t (a int, b int)", nil, func(a *announcing) {
		before := a.listings()
		a.run("BEGIN; CREATE INDEX ON t (a)")
		a.exec(a.admin, "CREATE INDEX ON t (b)")
		a.told("COMMIT", "t:kept (); t:kept ()")
		a.sync()
		if got := a.heard(); got != "t:kept ()" || len(a.revisions[0].Tables[0].Definition.Indexes) != 2 {
			a.Fatalf("the watcher announced %s: %v", got, a.revisions)
		}
		if after := a.listings()["t"]; after.Since != before["t"].Since || after.Revised != a.revisions[0].Tables[0].Listing.Revised {
			a.Errorf("the listing went from %v to %v", before, after)
		}
		a.settled(before, "two indexes")
	})
}

func TestOpenWriterOfARenamedLabelForcesALoad(t *testing.T) {
	withTriggers(t, "CREATE TYPE mood AS ENUM ('sad'); CREATE TABLE t (m mood)", nil, func(a *announcing) {
		a.exec(a.admin, "BEGIN; INSERT INTO t VALUES ('sad')")
		a.told("ALTER TYPE mood ADD VALUE 'glad'", "t:kept (mood)")
		a.told("ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'", "t:kept (mood); t:unlogged (mood)")
		a.exec(a.admin, "COMMIT")
	})
}

func TestSerializableMigrationsDoNotConflict(t *testing.T) {
	withTriggers(t, "CREATE TABLE a (id int, v int); CREATE TABLE b (id int, v int)", nil, func(a *announcing) {
		before := a.listings()
		a.run("BEGIN ISOLATION LEVEL SERIALIZABLE; ALTER TABLE a DROP v")
		a.exec(a.admin, "BEGIN ISOLATION LEVEL SERIALIZABLE; ALTER TABLE b DROP v; CREATE TABLE c ()")
		a.run("ALTER TABLE a ADD w int; CREATE TABLE d ()")
		a.exec(a.admin, "COMMIT; ALTER TABLE c OWNER TO @_app")
		a.told("COMMIT", "b:kept (); a:kept (); a:kept (); d:none ()")
		a.sync()
		if after := a.listings(); after["a"].Since != before["a"].Since || after["b"].Since != before["b"].Since {
			a.Errorf("the listings went from %v to %v", before, after)
		}
	})
}

func TestWatcherTrustsMigrationsThatOvertakeIt(t *testing.T) {
	withTriggers(t, "CREATE TABLE t (id int)", nil, func(a *announcing) {
		before, done := a.listings(), make(chan error, 1)
		go func() {
			var err error
			for i := 0; i < 25 && err == nil; i++ {
				_, err = a.app.Exec(a.Context(), fmt.Sprintf("ALTER TABLE t ADD c%d int; CREATE TABLE n%[1]d (); DROP TABLE IF EXISTS n%d", i, i/2+1))
			}
			done <- err
		}()
		for len(done) == 0 {
			a.sync()
		}
		a.must(<-done)
		a.sync()
		a.heard()
		for _, listing := range a.relisted {
			if !listing.Removed && listing.Since != before["t"].Since && listing.Since != listing.Revised {
				a.Errorf("Since of %s rose because %s", listing.Name, listing.Reason)
			}
		}
		a.settled(a.listings(), "many migrations")
	})
}

func TestPastIsKeptWithoutTriggers(t *testing.T) {
	onEachVersion(t, func(s *source) {
		s.choose("!*.away")
		s.run("CREATE TABLE root (card int) PARTITION BY LIST (card); CREATE TABLE old PARTITION OF root DEFAULT; CREATE TABLE t (a int)")
		s.prepare()
		for _, sql := range []string{
			"ALTER TABLE t RENAME TO away; DROP TABLE old", "ALTER TABLE away RENAME a TO b; ALTER TABLE away RENAME TO u",
			"ALTER TABLE root RENAME card TO pan; CREATE TABLE new PARTITION OF root DEFAULT",
		} {
			s.run(sql)
			s.sync()
		}
		listings := s.listings()
		if got, want := fmt.Sprint(listings["u"].Past), "{[{public.t []} {public.away []} {public.u []}] [{1 a false} {1 b false}] []}"; got != want {
			s.Errorf("got %s, want %s", got, want)
		}
		if got := fmt.Sprint(listings["new"].Past.Kin); !strings.Contains(got, "{1 card false}") {
			s.Errorf("the new partition does not know its parent's former column: %s", got)
		}
		former, err := s.Former(s.Context(), s.conn)
		s.must(err)
		if len(former) != 1 || former[0].Name != (lcr.Name{Schema: "public", Table: "old"}) || !former[0].Dropped {
			s.Errorf("the former tables are %v", former)
		}
	})
}
