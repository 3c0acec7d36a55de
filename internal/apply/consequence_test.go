package apply

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/offsets"
)

func definitionOf(table string, columns ...string) lcr.Table {
	definition := lcr.Table{ID: 1, Name: lcr.Name{Schema: "public", Table: table}, FullOldRows: true}
	for i, name := range columns {
		definition.Columns = append(definition.Columns, lcr.Column{Name: name, Type: "text", Number: int32(i + 1)})
	}
	return definition
}

func revising(table string, rows lcr.Rows, columns ...string) *lcr.Revision {
	listing := listingSince(table, 0)
	listing.Revised.Low = 39
	return &lcr.Revision{Tables: []lcr.RevisedTable{{Listing: listing, Definition: definitionOf(table, columns...), Rows: rows}}}
}

// situation is a route at LSN 40 with rosterIn's table, which has one column.
type situation struct {
	route  Route
	phase  Phase
	filled bool
}

var (
	streaming = situation{phase: Streaming, filled: true}
	stale     = situation{phase: Waiting, filled: true}
	stopping  = situation{phase: Streaming, filled: true, route: Route{SchemaChanges: StopAtChange}}
)

func (s situation) decide(t *testing.T, event func(*consequence) error) string {
	r := rosterIn(t, s.phase)
	if table := r.tables[1]; table != nil {
		definition := definitionOf("t", "a")
		table.Form, table.Filled, table.Revised.Low = Form{&definition, &definition}, s.filled, 15
		table.Bare = s.route.Method == ObjectsOnly
		table.plan, _ = s.route.plan(table, &definition)
	}
	c := s.route.consequenceAt(r, offsets.LSN{Low: 40})
	if err := event(c); errors.As(err, new(fault)) {
		return "stop"
	} else if err != nil {
		t.Fatal(err)
	}
	if table := r.tables[1]; table != nil && (table.Phase != s.phase || table.Name.Table != "t") {
		t.Error("the roster changed before the target did")
	}
	c.adoptCreated()
	var said []string
	for i, n := range []int{len(c.undo), len(c.job.Create), len(c.job.Alter), len(c.job.Move), len(c.job.Drop), len(c.leave), len(c.forget)} {
		if n > 0 {
			said = append(said, []string{"undo", "create", "alter", "move", "drop", "leave", "forget"}[i])
		}
	}
	for _, table := range c.save {
		if said = append(said, string(table.Phase)); table.Phase == Waiting {
			said = append(said, fmt.Sprint(table.Since.Low))
		}
	}
	return strings.Join(said, " ")
}

func TestConsequenceOfARevision(t *testing.T) {
	dropping, derived, lessLogged := &lcr.Revision{Dropped: []lcr.TableID{1}}, revising("t", lcr.RowsUnlogged, "a"), revising("t", lcr.RowsKept, "a")
	derived.Tables[0].Query.Text = "CREATE TABLE t AS TABLE u"
	lessLogged.Tables[0].Definition.FullOldRows = false
	for name, c := range map[string]struct {
		situation
		revision *lcr.Revision
		outrun   bool
		want     string
	}{
		"new and empty":             {situation{}, revising("t", lcr.RowsNone, "a"), false, "create streaming"},
		"new, below the first load": {situation{}, revising("t", lcr.RowsNone, "a"), true, "waiting 41"},
		"new, not selected":         {situation{}, revising("tmp", lcr.RowsNone, "a"), false, ""},
		"new, tables made by hand":  {situation{route: Route{Method: DataOnly}}, revising("t", lcr.RowsNone, "a"), false, "waiting 41"},
		"renamed into the route":    {situation{}, revising("t", lcr.RowsKept, "a"), false, "waiting 41"},
		"from a query, by rows":     {situation{}, derived, false, "waiting 41"},
		"from a query, by it":       {situation{route: Route{RunQueries: true}}, derived, false, "create streaming"},
		"column added":              {streaming, revising("t", lcr.RowsKept, "a", "b"), false, "alter streaming"},
		"announced again":           {streaming, revising("t", lcr.RowsKept, "a"), false, "streaming"},
		"rewritten":                 {streaming, revising("t", lcr.RowsUnlogged, "a"), false, "waiting 41"},
		"rewritten, its own rows":   {situation{Route{Method: ObjectsOnly}, Streaming, true}, revising("t", lcr.RowsUnlogged, "a"), false, "stop"},
		"renamed out of the route":  {streaming, revising("tmp", lcr.RowsKept, "a"), false, "move leave"},
		"dropped":                   {streaming, dropping, false, "drop"},
		"stale, renamed":            {stale, revising("u", lcr.RowsKept, "a"), false, "move waiting 41"},
		"stale, dropped":            {stale, dropping, false, "drop"},
		"first load, altered":       {situation{phase: Loading}, revising("t", lcr.RowsKept, "a", "b"), false, "undo waiting 41"},
		"first load, dropped":       {situation{phase: Loading}, dropping, false, "forget"},
		"loaded, announced again":   {situation{phase: CatchingUp}, revising("t", lcr.RowsKept, "a"), false, ""},
		"stopping, altered":         {stopping, revising("t", lcr.RowsKept, "a", "b"), false, "stop"},
		"stopping, dropped":         {stopping, dropping, false, "stop"},
		"stopping, other old rows":  {stopping, lessLogged, false, "alter streaming"},
	} {
		if got := c.decide(t, func(made *consequence) error { return made.revise(c.revision, c.outrun) }); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestConsequenceOfAListing(t *testing.T) {
	current := func(table string, since uint64) lcr.Listing {
		listing := listingSince(table, since)
		listing.Revised.Low = 15
		return listing
	}
	dropped := removed(current("t", 35))
	dropped.Dropped = true
	for name, c := range map[string]struct {
		situation
		listing lcr.Listing
		want    string
	}{
		"new":                      {situation{}, current("t", 35), "waiting 35"},
		"changed as of its load":   {streaming, current("t", 20), ""},
		"changed after its load":   {streaming, current("t", 21), "waiting 21"},
		"renamed":                  {streaming, current("u", 35), "move waiting 35"},
		"older than a revision":    {streaming, listingSince("tmp", 10), ""},
		"dropped":                  {streaming, dropped, "drop"},
		"no longer sent":           {streaming, removed(current("t", 35)), "stop"},
		"stopping, changed":        {stopping, current("t", 35), "stop"},
		"first load, changed":      {situation{phase: CatchingUp}, current("t", 35), "undo waiting 35"},
		"first load, not selected": {situation{phase: Loading}, removed(current("t", 35)), "forget"},
	} {
		if got := c.decide(t, func(made *consequence) error { return made.relist(c.listing, false) }); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
