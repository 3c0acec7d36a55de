package capture

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/offsets"
	"github.com/millrace-db/millrace/internal/rules"
	"github.com/millrace-db/millrace/internal/selection"
)

// scene feeds a veil that hashes email and drops card in s.users, and keeps the last change that passed.
type scene struct {
	*testing.T
	Sink
	veiled Sink
	last   lcr.Change
}

func (*scene) Begin(offsets.Commit, string) {}

func (s *scene) Change(change *lcr.Change) error {
	s.last = *change
	return nil
}

func (s *scene) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// define reads "name id email - card", where - is a dropped column.
func define(id lcr.TableID, text string) lcr.RevisedTable {
	words := strings.Fields(text)
	def := lcr.Table{ID: id, Name: lcr.Name{Schema: "s", Table: words[0]}}
	for i, word := range words[1:] {
		if word != "-" {
			def.Columns = append(def.Columns, lcr.Column{Number: int32(i + 1), Name: word, Default: "'" + word + " value'"})
		}
	}
	return lcr.RevisedTable{Listing: lcr.Listing{ID: id, Name: def.Name, Past: lcr.PastOf(&def)}, Definition: def}
}

// newScene opens a log whose listing is of the table at first, and whose definition is of the table now.
func newScene(t *testing.T, now string, live, announced bool) *scene {
	s := &scene{T: t}
	users, err := selection.Parse([]string{"s.users"})
	s.must(err)
	set, err := rules.NewSet([]rules.Rule{{Table: users, Edits: []rules.Edit{{Column: "email", Action: rules.MaskHash}, {Column: "card", Action: rules.Drop}}}}, "key")
	s.must(err)
	origin := Origin{
		End: offsets.LSN{Low: 2}, Announced: announced,
		Listings: []lcr.Listing{define(1, "users id email card note").Listing}, Definitions: []lcr.Table{define(1, now).Definition},
	}
	s.veiled = veiled(s, rules.NewVeil([]rules.Audience{{Rules: set}}), origin)
	if live {
		s.veiled.Begin(offsets.Commit{LSN: origin.End}, "")
	}
	return s
}

func (s *scene) revise(table lcr.RevisedTable) lcr.RevisedTable {
	change, err := lcr.NewRevise(lcr.Revision{Tables: []lcr.RevisedTable{table}})
	s.must(err)
	s.must(s.veiled.Change(&change))
	revision, err := s.last.Revision()
	s.must(err)
	return revision.Tables[0]
}

// requireRow checks what becomes of each value of a row: it stays raw, is hashed or is withheld.
func (s *scene) requireRow(table, want string) {
	s.Helper()
	def := define(1, table).Definition
	change := lcr.Change{Layout: &lcr.Layout{ID: 1, Name: def.Name}}
	for _, column := range def.Columns {
		change.Layout.Fields, change.New = append(change.Layout.Fields, lcr.Field{Name: column.Name}), change.New.AppendText([]byte("x"))
	}
	got := "stale"
	if err := s.veiled.Change(&change); !errors.Is(err, errStale) {
		s.must(err)
		got = ""
		for _, field := range s.last.Layout.Fields {
			got += (field.Veil + "r")[:1]
		}
	}
	if got != want {
		s.Errorf("%s: got %s, want %s", table, got, want)
	}
}

func TestVeilFollowsRevisions(t *testing.T) {
	const first, last = "users id email card note", "people id card mail - age"
	for now, live := range map[string]bool{first: true, last: false} {
		s := newScene(t, now, live, true)
		s.requireRow(first, map[bool]string{true: "rhwr", false: "rwwr"}[live])
		s.revise(define(1, "people id mail card note"))
		s.requireRow("people id mail card note", map[bool]string{true: "rhwr", false: "rwwr"}[live])
		s.revise(define(1, last))
		s.requireRow(last, "rwwr")
	}
	s := newScene(t, "people id mail pan", false, true)
	s.requireRow(first, "rhwr")
	s.revise(define(1, "people id mail pan"))
	s.requireRow("people id mail pan", "rhw")
}

func TestVeilFailsClosedWithoutRevisions(t *testing.T) {
	const first = "users id email card note"
	for _, table := range []string{"users id note card email", "users id mail card note", "users id note card", "people id email card note"} {
		newScene(t, first, true, false).requireRow(table, "stale")
		newScene(t, first, false, false).requireRow(table, strings.Repeat("w", strings.Count(table, " ")))
	}
	newScene(t, "users id mail pan note", false, false).requireRow("users id mail pan note", "rhwr")
	newScene(t, first, false, true).requireRow("users id note card email", "wwww")
}

func TestVeilStripsRevisions(t *testing.T) {
	s := newScene(t, "users id email card note", true, true)
	table := define(1, "users id - - note email card age")
	table.Backfills = []lcr.Backfill{{Column: 5, Value: "email value"}, {Column: 6, Value: "card value"}, {Column: 7, Value: "age value"}}
	table.Definition.Constraints = []lcr.Constraint{{Kind: lcr.ConstraintCheck, Columns: []string{"card"}, Definition: "CHECK (card <> 'card value')"}}
	got := s.revise(table)
	if text := fmt.Sprint(got); strings.Contains(text, "email value") || strings.Contains(text, "card value") || strings.Count(text, "age value") != 2 {
		t.Errorf("got %s", text)
	}
	if b := got.Backfills; len(b) != 3 || len(b[0].Value) != 64 || b[1].Veil != lcr.VeilWithheld {
		t.Errorf("got the backfills %v", b)
	}
	s.revise(define(2, "items id"))
	for from, kept := range map[string]bool{"items": true, "generate_series(1, 2)": true, "items, s.users": false, "some_view": false} {
		made := define(3, "made id")
		made.Query.Text = "CREATE TABLE made AS SELECT id FROM " + from
		if got := s.revise(made).Query.Text; (got != "") != kept {
			t.Errorf("from %s: got %q", from, got)
		}
	}
}
