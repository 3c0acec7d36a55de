package target

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/millrace-db/millrace/internal/apply"
	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/postgres/ddl"
	"github.com/millrace-db/millrace/internal/postgres/session"
	"github.com/millrace-db/millrace/internal/retry"
)

var sourceOnly = regexp.MustCompile(`\b(ID|TypeID|Number|FullOldRows):\S*|Key:\[[^\]]*\]`)

// state prints a database's tables with their rows, but for what a target need not share with its source.
func (r *rig) state(conn *pgx.Conn) (lines []string) {
	r.exec(conn, "BEGIN")
	defer r.exec(conn, "ROLLBACK")
	var ids []lcr.TableID
	r.must(conn.QueryRow(r.Context(), "SELECT array_agg(oid::int8) "+usersTables).Scan(&ids))
	tables, err := ddl.Survey(r.Context(), conn, ids)
	r.must(err)
	for _, t := range tables {
		add := func(what any) {
			lines = append(lines, sourceOnly.ReplaceAllString(fmt.Sprintf("%s: %+v", t.Name, what), ""))
		}
		for i, c := range t.Columns {
			if r.from != r.to || len(t.Ancestors)+len(t.Inherits) > 0 || t.PartitionKey != "" {
				c.NotNullName = ""
			}
			if r.from != r.to && c.Identity != "" || c.Sequence == (lcr.Name{}) { // The versions differ on partitions' identities.
				c.Identity, c.Sequence, c.SequenceOptions = "", lcr.Name{}, ""
			}
			add(fmt.Sprintf("%d %+v", i, c))
		}
		for _, c := range t.Constraints {
			add(c)
		}
		for _, index := range t.Indexes {
			add(index)
		}
		for _, ancestor := range t.Ancestors {
			add(ancestor.Name)
		}
		slices.Sort(t.Options)
		add([]any{t.Bound, t.PartitionKey, t.Inherits, t.Options})
		add(r.value(conn, "SELECT string_agg(r::text, ' ' ORDER BY r::text) FROM ONLY "+session.Table(t.Name)+" r"))
	}
	return lines
}

// requireEqual compares both ends, and checks that the route would take the target up again.
func (r *rig) requireEqual() {
	r.Helper()
	want, got := r.state(r.source), r.state(r.target)
	for _, line := range want {
		if !slices.Contains(got, line) {
			r.Error("only in the source:", line)
		}
	}
	for _, line := range got {
		if !slices.Contains(want, line) {
			r.Error("only in the target:", line)
		}
	}
	r.requireNoneMissing()
	r.expect("SELECT count(*) FROM pg_tables WHERE schemaname = 'millrace' AND starts_with(tablename, 'load_')", "0")
	if r.Failed() {
		r.FailNow()
	}
}

func (r *rig) requireNoneMissing() {
	r.Helper()
	stored, err := r.w.readTables(r.Context(), r.w.conn, false)
	r.must(err)
	if len(stored) != len(r.tables) || slices.ContainsFunc(stored, func(table *apply.Table) bool { return table.Missing }) {
		r.Errorf("the target has stored %d tables of %d, or misses one", len(stored), len(r.tables))
	}
}

func (r *rig) requireNoRefusal() {
	r.Helper()
	if len(r.refusals) > 0 {
		r.Fatal("refused:", r.refusals)
	}
}

func (r *rig) requireStop(err error, parts ...string) {
	r.Helper()
	if !retry.IsFinal(err) {
		r.Fatalf("got %v, want a stop", err)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			r.Errorf("%q does not mention %q", err, part)
		}
	}
}
