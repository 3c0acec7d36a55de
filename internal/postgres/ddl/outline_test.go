package ddl_test

import (
	"reflect"
	"slices"
	"testing"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/postgres/ddl"
	"github.com/millrace-db/millrace/internal/postgres/session"
)

// pieces returns the whole outline, defined and with comments.
func (d *database) pieces() []lcr.Piece {
	d.t.Helper()
	ctx, conn := d.t.Context(), d.connect(d.url, session.Qualified)
	outline, err := ddl.ReadOutline(ctx, conn)
	d.must(err)
	d.must(outline.ReadComments(ctx, conn))
	var all []*lcr.Piece
	for i := range outline.Pieces {
		all = append(all, &outline.Pieces[i])
	}
	d.must(outline.Define(ctx, conn, all))
	return outline.Pieces
}

func TestPiecesHaveWhatComparesThem(t *testing.T) {
	for major := range servers {
		source := newDatabase(t, major)
		source.psql(readFiles(t, "testdata/objects.sql") + readFiles(t, "testdata/pieces.sql"))
		got := map[string]lcr.Piece{}
		for _, p := range source.pieces() {
			for i := range p.Labels {
				p.Labels[i].ID = min(p.Labels[i].ID, 1)
			}
			got[p.Label] = lcr.Piece{Arguments: p.Arguments, Labels: p.Labels, Fields: p.Fields, Checks: p.Checks, Default: p.Default, NotNull: p.NotNull, Options: p.Options}
		}
		for name, want := range map[string]lcr.Piece{
			"lib.tidy(text)": {Arguments: "pg_catalog.text"},
			`lib."Mood"`:     {Labels: []lcr.Label{{ID: 1, Text: "first"}, {ID: 1, Text: "it's"}, {ID: 1, Text: `back\slash`}}},
			"lib.code":       {Checks: []lcr.Check{{Name: "code_check", Definition: "CHECK (lib.tidy((VALUE)::text))"}}, Default: "'none'::character varying", NotNull: true},
			"lib.pair":       {Fields: []lcr.Member{{Number: 2, Name: "a b", Type: "lib.code[]"}, {Number: 3, Name: "mood", Type: `lib."Mood"`}, {Number: 4, Name: "word", Type: `text COLLATE "C"`}}},
			"public.sizes":   {Fields: []lcr.Member{{Number: 1, Name: "w", Type: "integer"}, {Number: 2, Name: "x", Type: `character varying(3) COLLATE "C"`}}},
			"lib.tickets":    {Options: "AS smallint INCREMENT 1 MINVALUE 1 MAXVALUE 32767 START 5 CACHE 3 CYCLE"},
			"public.spare":   {Options: "AS bigint INCREMENT 1 MINVALUE 1 MAXVALUE 9223372036854775807 START 1 CACHE 1 NO CYCLE"},
			"public.boxes":   {},
		} {
			if !reflect.DeepEqual(got[name], want) {
				t.Errorf("version %d, %s:\n got %+v\nwant %+v", major, name, got[name], want)
			}
		}
	}
}

func TestSurveyIgnoresAndKeepsTheSearchPath(t *testing.T) {
	for major := range servers {
		d := newDatabase(t, major)
		d.psql(readFiles(t, "testdata/objects.sql"))
		var want []lcr.Table
		for _, table := range d.describe() {
			for i := range table.Ancestors {
				table.Ancestors[i].Needs = nil
			}
			table.Needs = nil
			want = append(want, table)
			if len(table.Ancestors) == 1 {
				want = append(want, table.Ancestors[0])
			}
		}
		var ids []lcr.TableID
		for table := range slices.Values(want) {
			ids = append(ids, table.ID)
		}
		d.exec("SET search_path = lib, public", "BEGIN")
		got, err := ddl.Survey(t.Context(), d.conn, ids)
		d.must(err)
		if !reflect.DeepEqual(got, want) {
			t.Errorf("version %d:\n got %+v\nwant %+v", major, got, want)
		}
		d.expect("current_setting('search_path')", "lib, public")
	}
}
