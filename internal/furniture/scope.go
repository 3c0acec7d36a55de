package furniture

import (
	"slices"

	"github.com/millrace-db/millrace/internal/lcr"
)

// Selection chooses objects by name, as it does tables.
type Selection interface {
	Matches(lcr.Listing) bool
	Excludes(lcr.Listing) bool
}

// Table is how a route stands with one of its tables, or with a partitioned table above them.
type Table struct {
	Created bool // by Millrace
	Changed bool // rules give it another name or other columns
	Fresh   bool // it has not been furnished yet
}

// Scope is what a route has.
type Scope struct {
	Selection Selection
	Tables    map[lcr.Name]Table // by the source's names
}

// Add notes a table. A partitioned table is added once for each partition, and is only as good as the worst of them.
func (s Scope) Add(name lcr.Name, table Table) {
	if known, found := s.Tables[name]; found {
		table.Created, table.Changed = table.Created && known.Created, table.Changed || known.Changed
		table.Fresh = table.Fresh && known.Fresh
	}
	s.Tables[name] = table
}

// Foreseen is the scope of a route that is yet to create its tables.
func Foreseen(selection Selection, tables []lcr.Listing, changed map[lcr.TableID]bool) Scope {
	scope := Scope{selection, map[lcr.Name]Table{}}
	for _, table := range tables {
		for _, name := range append([]lcr.Name{table.Name}, table.Parents...) {
			scope.Add(name, Table{Created: true, Changed: changed[table.ID]})
		}
	}
	return scope
}

// Differ reports whether SQL that was written for one table may mean something else for the other.
func Differ(a, b *lcr.Table) bool {
	return a.Name != b.Name || !slices.EqualFunc(a.Columns, b.Columns, func(x, y lcr.Column) bool {
		return x.Name == y.Name && x.Type == y.Type
	})
}
