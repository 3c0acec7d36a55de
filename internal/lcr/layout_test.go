package lcr

import (
	"fmt"
	"slices"
	"testing"
)

func TestLayoutMatch(t *testing.T) {
	for name, c := range map[string]struct {
		edit func(*Layout, *Table)
		want string // the indexes, or the error
	}{
		"the same":         {func(*Layout, *Table) {}, "[0 1]"},
		"generated sent":   {func(l *Layout, _ *Table) { l.Fields = slices.Insert(l.Fields, 1, Field{Name: "twice"}) }, "[0 -1 1]"},
		"key-only old row": {func(l *Layout, _ *Table) { l.Fields[1].InOld = false }, "[0 1]"},
		"no columns":       {func(l *Layout, t *Table) { l.Fields, t.Columns, t.Key = nil, nil, nil }, "[]"},
		"renamed":          {func(l *Layout, _ *Table) { l.Name.Table = "U" }, `it was renamed to s."U"`},
		"column added":     {func(l *Layout, _ *Table) { l.Fields = append(l.Fields, Field{Name: "x"}) }, `it has a new column "x"`},
		"column dropped":   {func(l *Layout, _ *Table) { l.Fields = l.Fields[:1] }, `its column "note" was dropped`},
		"dropped, re-made": {func(l *Layout, _ *Table) { slices.Reverse(l.Fields) }, `its column "note" was dropped`},
		"another type":     {func(l *Layout, _ *Table) { l.Fields[0].TypeID++ }, `its column "id" has another type`},
		"another modifier": {func(l *Layout, _ *Table) { l.Fields[1].Modifier++ }, `its column "note" has another type`},
		"key not logged":   {func(l *Layout, _ *Table) { l.Fields[0].InOld = false }, `its old rows no longer carry column "id"`},
		"keyless, partial": {func(l *Layout, t *Table) { t.Key, l.Fields[1].InOld = nil, false }, `its old rows no longer carry column "note"`},
	} {
		table := &Table{Name: Name{"s", "t"}, Key: []string{"id"}, Columns: []Column{
			{Name: "id", TypeID: 23}, {Name: "twice", Generated: true}, {Name: "note", TypeID: 1043, Modifier: 14},
		}}
		layout := &Layout{Name: table.Name, Fields: []Field{{"id", 23, 0, true, ""}, {"note", 1043, 14, true, ""}}}
		c.edit(layout, table)
		indexes, err := layout.Match(table)
		got := fmt.Sprint(indexes)
		if err != nil {
			got = err.Error()
		}
		if got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
