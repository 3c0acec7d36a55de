package ddl

import (
	"slices"

	"github.com/millrace-db/millrace/internal/lcr"
)

// sourceIndex is an index with the further facts that decide whether it can be a key.
type sourceIndex struct {
	lcr.Index
	Primary    bool `json:"primary"`
	Exclusion  bool `json:"exclusion"`
	Deferrable bool `json:"deferrable"`
	Recollated bool `json:"recollated"` // it compares by another collation than its columns do
}

// chooseKey picks the columns that identify a row and that every old row carries.
func chooseKey(table *lcr.Table, indexes []sourceIndex) []string {
	if i := slices.IndexFunc(indexes, func(index sourceIndex) bool { return index.Identity }); i >= 0 {
		// Old rows carry only this index's columns, so no other can stand in.
		indexes = indexes[i : i+1]
	}
	var narrowest []string
	for _, index := range indexes {
		switch {
		case !identifiesRows(table, index):
		case index.Identity || index.Primary:
			return index.Columns
		case table.FullOldRows && !index.Recollated && (narrowest == nil || len(index.Columns) < len(narrowest)):
			narrowest = index.Columns
		}
	}
	return narrowest
}

// identifiesRows reports whether no two rows ever agree in the index's columns,
// even within a statement, and whether those columns are replicated.
func identifiesRows(table *lcr.Table, index sourceIndex) bool {
	if !index.Unique || index.Deferrable || index.Predicate != "" || len(index.Columns) == 0 {
		return false
	}
	return !slices.ContainsFunc(table.Columns, func(column lcr.Column) bool {
		return (column.Generated || !column.NotNull) && slices.Contains(index.Columns, column.Name)
	})
}
