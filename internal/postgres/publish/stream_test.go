package publish_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-db/millrace/internal/finding"
	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/offsets"
	reader "github.com/millrace-db/millrace/internal/postgres/source"
)

// announcing is a source with event triggers, whose log is read as capture reads it.
type announcing struct {
	*source
	changes   chan lcr.Change
	revisions []lcr.Revision // that the last call of heard has read
	relisted  []lcr.Listing
}

func (*announcing) Begin(offsets.Commit, string) {}
func (*announcing) Commit(offsets.LSN) error     { return nil }
func (*announcing) Reach(offsets.LSN)            {}
func (*announcing) Idle(bool)                    {}

func (a *announcing) Change(change *lcr.Change) error {
	a.changes <- lcr.Change{Op: change.Op, Layout: change.Layout, New: slices.Clone(change.New)}
	return nil
}

// withTriggers prepares as the plain role, and has a superuser run what Check prints.
func withTriggers(t *testing.T, setup string, patterns []string, test func(a *announcing)) {
	t.Parallel()
	onEachVersion(t, func(s *source) {
		s.run(setup)
		s.choose(patterns...)
		s.prepare()
		s.addTriggers()
		s.sync()
		test(s.listen())
	})
}

func (s *source) addTriggers() {
	s.Helper()
	for _, warning := range s.check(finding.Warning) {
		if strings.Contains(warning.Message, "event triggers") {
			s.exec(s.admin, warning.SQL)
		}
	}
}

func (s *source) listen() *announcing {
	s.Helper()
	a := &announcing{source: s, changes: make(chan lcr.Change, 1<<14)}
	log, err := (&reader.Source{URL: s.conn.Config().ConnString(), Publisher: s.Publisher}).OpenLog(s.Context())
	s.must(err)
	ctx, stop := context.WithCancel(s.Context())
	go func() {
		defer close(a.changes)
		if err := log.Read(ctx, a); ctx.Err() == nil {
			s.Error(err)
		}
	}()
	s.Cleanup(func() {
		stop()
		for range a.changes {
		}
		log.Close()
	})
	a.heard()
	return a
}

// heard sums up the revisions and rows that have been committed since the last call.
func (a *announcing) heard() string {
	a.Helper()
	_, err := a.Mark(a.Context(), a.conn)
	a.must(err)
	a.revisions, a.relisted = nil, nil
	var lines []string
	for change := range a.changes {
		switch change.Op {
		case lcr.Mark:
			return strings.Join(lines, "; ")
		case lcr.Revise:
			revision, err := change.Revision()
			a.must(err)
			a.revisions, lines = append(a.revisions, revision), append(lines, summary(revision))
		case lcr.Relist:
			listing, err := change.Listing()
			a.must(err)
			a.relisted = append(a.relisted, listing)
		case lcr.Advance:
		default:
			lines = append(lines, change.Op.String()+" "+change.Layout.Name.Table)
		}
	}
	a.Fatal("the log ended")
	return ""
}

// summary has each table with the fate of its rows, ^parents, the number of -dropped tables
// and ~dropped pieces, and the pieces that are neither tables nor schemas.
func summary(r lcr.Revision) string {
	var words, pieces []string
	for _, t := range r.Tables {
		words = append(words, t.Listing.Name.Table+":"+string(t.Rows))
	}
	for _, t := range r.Parents {
		words = append(words, "^"+t.Listing.Name.Table)
	}
	if len(r.Dropped) > 0 {
		words = append(words, fmt.Sprint("-", len(r.Dropped)))
	}
	if len(r.DroppedPieces) > 0 {
		words = append(words, fmt.Sprint("~", len(r.DroppedPieces)))
	}
	for _, p := range r.Pieces {
		if p.Kind != lcr.ObjectTable && p.Kind != lcr.ObjectSchema {
			name, _, _ := strings.Cut(p.Label, " on ")
			name, _, _ = strings.Cut(name, "(")
			pieces = append(pieces, name[strings.LastIndex(name, ".")+1:])
		}
	}
	slices.Sort(pieces)
	return strings.Join(append(words, "("+strings.Join(pieces, " ")+")"), " ")
}

// told runs sql as the application, and checks what the log then has.
func (a *announcing) told(sql, want string) {
	a.Helper()
	a.run(sql)
	if got := a.heard(); got != want {
		a.Errorf("%s\n got %s\nwant %s", sql, got, want)
	}
}

// settled checks that the watcher finds nothing that was not announced since before.
func (a *announcing) settled(before map[string]lcr.Listing, after string) {
	a.Helper()
	a.sync()
	if got := a.heard(); got != "" {
		a.Errorf("%s: the watcher announced %s", after, got)
	}
	since := map[lcr.TableID]offsets.LSN{}
	for _, listing := range before {
		since[listing.ID] = listing.Since
	}
	for _, listing := range a.relisted {
		was, known := since[listing.ID]
		if !listing.Removed && (known && was != listing.Since || !known && listing.Revised.Before(listing.Since)) {
			a.Errorf("%s: Since of %s rose because %s", after, listing.Name, listing.Reason)
		}
	}
	a.expect("SELECT (SELECT count(*) FROM millrace.announced) + (SELECT count(*) FROM millrace.revisions) + (SELECT count(*) FROM millrace.underway)", "0")
}

// script takes pairs of SQL and what it announces, and lets the watcher look after each.
func (a *announcing) script(steps ...string) {
	a.Helper()
	for step := range slices.Chunk(steps, 2) {
		before := a.listings()
		a.told(step[0], step[1])
		a.settled(before, step[0])
	}
}
