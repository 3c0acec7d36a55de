package apply

import (
	"slices"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/loads"
)

// A column can hold another table's rows. While that table awaits a load, the target lacks their type or has an older one.

func needsTable(definition *lcr.Table, other *Table) bool {
	return definition != nil && definition.ID != other.ID && slices.ContainsFunc(definition.Needs, func(need lcr.Object) bool {
		return need.Kind == lcr.ObjectTable && !need.Guessed && need.ID == int64(other.ID)
	})
}

// awaitsRowType reports whether a table's load has to follow one of the others', which takes its shape only as it ends.
func awaitsRowType(ledger *loads.Ledger, table *Table, others []*Table) bool {
	loaded := func(t *Table) (definition *lcr.Table) {
		if load := ledger.Serving(t.need()); load != nil {
			definition, _ = load.Table(t.ID)
		}
		return definition
	}
	definition := loaded(table)
	return slices.ContainsFunc(others, func(other *Table) bool {
		return (other.Hidden || other.Filled) && needsTable(definition, other) && !needsTable(loaded(other), table)
	})
}

// gainsAwaitedRowType reports whether a revision has a table use one that awaits a load. old is nil for a new table.
func (c *consequence) gainsAwaitedRowType(old, next *lcr.Table) bool {
	return slices.ContainsFunc(next.Needs, func(need lcr.Object) bool {
		other := c.roster.tables[lcr.TableID(need.ID)]
		return other != nil && other.Phase != Streaming && needsTable(next, other) && !needsTable(old, other)
	})
}
