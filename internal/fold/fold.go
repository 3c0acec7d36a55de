// Package fold reduces a run of changes to its net effect on each row. It does no I/O.
//
// Claim: truncating, then deleting, updating and inserting as a Net says leaves
// each table as the changes would, one by one. A row is followed by identity,
// not by key, so a key change keeps the values that the source did not resend.
// Not claimed: that unique indexes accept the steps between. A target that
// refuses a Net is given the changes again in shorter runs.
package fold

import (
	"slices"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/offsets"
)

// Table is a definition with what folding needs of it.
type Table struct {
	*lcr.Table
	Written []lcr.Column
	Key     []int // indexes into Written, rising; empty if the table is a multiset
}

// NewTable prepares a definition.
func NewTable(definition *lcr.Table) *Table {
	t := &Table{Table: definition, Written: definition.Written()}
	for i, column := range t.Written {
		if slices.Contains(definition.Key, column.Name) {
			t.Key = append(t.Key, i)
		}
	}
	return t
}

// Identifies reports whether a written column takes part in finding a row.
func (t *Table) Identifies(column int) bool { return len(t.Key) == 0 || slices.Contains(t.Key, column) }

// Change is an insert, update, delete or truncate whose rows have the table's written columns.
type Change struct {
	Table    *Table
	Commit   offsets.LSN
	Op       lcr.Op
	Old, New lcr.Row
}

// Update finds a row by the key in Old and sets the values of New that are not Unchanged.
type Update struct {
	Old, New lcr.Row
}

// Net is the effect of a run on one table. Deletes and Updates name rows as
// they were before the run, each at most once; a multiset repeats a row for each copy.
type Net struct {
	Table    *Table
	Truncate bool
	Deletes  []lcr.Row
	Updates  []Update
	Inserts  []lcr.Row
}

// folder follows one table's rows.
type folder interface {
	add(*Change)
	finish(*Net)
}

// Fold returns the effect of changes on each table that they touch.
func Fold(changes []Change) []Net {
	var (
		nets    []Net
		folders []folder
		rows    arena
	)
	slots := map[*Table]int{}
	var last *Table
	slot := 0
	for i := range changes {
		change := &changes[i]
		if change.Table != last {
			var known bool
			if slot, known = slots[change.Table]; !known {
				slot = len(nets)
				slots[change.Table] = slot
				nets, folders = append(nets, Net{Table: change.Table}), append(folders, newFolder(change.Table, &rows))
			}
			last = change.Table
		}
		if change.Op == lcr.Truncate {
			nets[slot].Truncate, folders[slot] = true, newFolder(change.Table, &rows)
			continue
		}
		folders[slot].add(change)
	}
	for i := range nets {
		folders[i].finish(&nets[i])
	}
	return nets
}

func newFolder(table *Table, rows *arena) folder {
	if len(table.Key) == 0 {
		return &multiset{arena: rows}
	}
	return &keyed{key: table.Key, arena: rows, live: map[string]int32{}}
}
