package rules

import (
	"slices"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/postgres/ctas"
)

// Revised returns what Kafka may hold of a revised table, whose whole past is in listing.
// named returns what is known of the tables with a name, in any schema, and of those below them.
func (v *Veil) Revised(table lcr.RevisedTable, listing lcr.Listing, named func(table string) []Knowledge) lcr.RevisedTable {
	d := v.demand(situate(listing, &table.Definition), &table.Definition)
	table.Backfills = d.backfills(table.Backfills, &table.Definition)
	if table.Query.Text != "" && (!d.whole(&table.Definition) || v.mayReadHidden(table.Query.Text, named)) {
		table.Query = lcr.Query{}
	}
	table.Definition = d.definition(table.Definition)
	return table
}

func (d demand) whole(def *lcr.Table) bool {
	return !slices.ContainsFunc(def.Written(), func(c lcr.Column) bool { return !d.takes(c.Name) })
}

// mayReadHidden is true unless a query reads only tables that go into Kafka whole, since its literals may be their values.
func (v *Veil) mayReadHidden(text string, named func(string) []Knowledge) bool {
	relations, ok := ctas.Relations(text)
	return !ok || slices.ContainsFunc(relations, func(name string) bool {
		tables := named(name)
		return len(tables) == 0 || slices.ContainsFunc(tables, func(t Knowledge) bool {
			return t.Definition == nil || !v.demand(situate(*t.Listing, t.Definition), t.Definition).whole(t.Definition)
		})
	})
}

// backfills veils each as it would the column's values. One that is withheld stays, since a missing one means NULL.
func (d demand) backfills(all []lcr.Backfill, def *lcr.Table) (veiled []lcr.Backfill) {
	for _, backfill := range all {
		var column string
		if i := counterpart(def.Columns, lcr.Column{Number: backfill.Column}); i >= 0 {
			column = def.Columns[i].Name
		}
		switch {
		case d.takes(column):
			veiled = append(veiled, backfill)
		case d.hashes[column] == nil:
			veiled = append(veiled, lcr.Backfill{Column: backfill.Column, Veil: lcr.VeilWithheld})
		default:
			for _, key := range d.hashes[column] {
				veiled = append(veiled, lcr.Backfill{Column: backfill.Column, Value: key.hash(backfill.Value), Veil: key.veil()})
			}
		}
	}
	return veiled
}

// definition leaves out the parts that may quote a hidden column's values, none of which a plan would keep.
func (d demand) definition(def lcr.Table) lcr.Table {
	hides := func(columns []string) bool {
		return slices.ContainsFunc(columns, func(column string) bool { return d.hidden[column] })
	}
	def.Columns, def.Ancestors = slices.Clone(def.Columns), slices.Clone(def.Ancestors)
	for i, column := range def.Columns {
		if d.hidden[column.Name] {
			def.Columns[i].Default = ""
		}
	}
	def.Constraints = slices.DeleteFunc(slices.Clone(def.Constraints), func(c lcr.Constraint) bool {
		return c.Kind == lcr.ConstraintCheck && hides(c.Columns)
	})
	def.Indexes = slices.DeleteFunc(slices.Clone(def.Indexes), func(index lcr.Index) bool { return hides(cut(index.Predicate).mentioned()) })
	for i := range def.Ancestors {
		def.Ancestors[i] = d.definition(def.Ancestors[i])
	}
	return def
}
