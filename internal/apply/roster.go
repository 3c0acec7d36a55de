package apply

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/offsets"
	"github.com/millrace-db/millrace/internal/rules"
	"github.com/millrace-db/millrace/internal/selection"
)

// SelectionKey is how Progress names a selection. It is never empty.
func SelectionKey(tables selection.Set) string { return "[" + tables.String() + "]" }

// roster decides which tables a route has. It does no I/O.
type roster struct {
	wanted selection.Set
	bare   bool // new tables come without rows
	tables map[lcr.TableID]*Table
}

// amendment is a change of the roster that the target must store.
type amendment struct {
	save, forget []*Table
}

func newRoster(wanted selection.Set, tables []*Table) roster {
	r := roster{wanted: wanted, tables: map[lcr.TableID]*Table{}}
	r.amend(amendment{save: tables})
	return r
}

func (r roster) amend(a amendment) {
	for _, table := range a.forget {
		delete(r.tables, table.ID)
	}
	for _, table := range a.save {
		r.tables[table.ID] = table
	}
}

// where returns tables in the order of their ids, which is about the order they were made in.
func (r roster) where(keep func(*Table) bool) []*Table {
	tables := slices.DeleteFunc(slices.Collect(maps.Values(r.tables)), func(t *Table) bool { return !keep(t) })
	slices.SortFunc(tables, func(a, b *Table) int { return cmp.Compare(a.ID, b.ID) })
	return tables
}

func (r roster) streaming() []*Table {
	return r.where(func(t *Table) bool { return t.Phase == Streaming })
}

func (r roster) unfinished() []*Table {
	return r.where(func(t *Table) bool { return t.Phase != Streaming })
}

func (r roster) wants(listing lcr.Listing) bool {
	return !listing.Removed && r.wanted.Matches(listing)
}

// lapsed returns the tables that the target has lost, or that the route no longer selects or now sends to another of the user's tables.
func (r roster) lapsed(shaping rules.Set) []*Table {
	return r.where(func(t *Table) bool {
		return t.Missing || !r.wants(t.Listing) || t.Shape != nil && !t.Created && t.Shape.Name != shaping.TargetName(t.Listing)
	})
}

// reconcile brings the tables that are not streaming in line with an inventory.
// A streaming table keeps its listing until the trail brings the next, in order.
func (r roster) reconcile(inventory *lcr.Inventory) (a amendment) {
	listed := map[lcr.TableID]bool{}
	for _, listing := range inventory.Listings {
		listed[listing.ID] = true
		next := r.relist(listing)
		a.save, a.forget = append(a.save, next.save...), append(a.forget, next.forget...)
	}
	a.forget = append(a.forget, r.where(func(t *Table) bool { return t.Phase != Streaming && !listed[t.ID] })...)
	return a
}

// relist says what a listing means for a table that is not streaming.
func (r roster) relist(listing lcr.Listing) amendment {
	table, known := r.tables[listing.ID]
	switch {
	case !known && r.wants(listing):
		return amendment{save: []*Table{{Listing: listing, Phase: Waiting, Bare: r.bare}}}
	case !known || table.Phase == Streaming:
	case !r.wants(listing):
		return amendment{forget: []*Table{table}}
	case table.Since.Before(listing.Since):
		relisted := *table
		if relisted.Listing = listing; table.LoadedAt.Before(listing.Since) {
			relisted.reloadFrom(listing.Since)
		}
		return amendment{save: []*Table{&relisted}}
	}
	return amendment{}
}

// breach returns the fault, if listing says that a streaming table's changes no longer follow its load.
func (r roster) breach(listing lcr.Listing, at offsets.LSN) error {
	table, known := r.tables[listing.ID]
	if !known || table.Phase != Streaming || at.Before(table.From) || !listing.Removed && !table.LoadedAt.Before(listing.Since) {
		return nil
	}
	return &schemaChange{table: table.ID, name: table.Name, at: at, cause: errors.New(listing.Reason)}
}
