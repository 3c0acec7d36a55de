package capture

import (
	"errors"
	"slices"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/offsets"
	"github.com/millrace-db/millrace/internal/rules"
)

// errStale asks for the log to be opened again, for the definitions that come with it.
// That ends: the new log's End lies above the change that asked.
var errStale = errors.New("a table's definition is out of date")

// screensKept bounds the memory when tables keep changing.
const screensKept = 50_000

// veiledSink passes on only the values that some route needs.
type veiledSink struct {
	Sink
	veil    *rules.Veil
	memory  lcr.Memory
	tables  map[lcr.TableID]*knownTable
	screens map[*lcr.Layout]*rules.Screen

	opened    offsets.LSN
	announced bool
	recent    bool // the open transaction committed after the definitions may have been read
	out       lcr.Change
}

// knownTable has the definitions of a table as the log was opened and as of its last Revision. Either may be nil.
type knownTable struct {
	listing         lcr.Listing
	opened, revised *lcr.Table
}

func veiled(sink Sink, veil *rules.Veil, origin Origin) Sink {
	if veil == nil {
		return sink
	}
	v := &veiledSink{
		Sink: sink, veil: veil, opened: origin.End, announced: origin.Announced,
		tables: map[lcr.TableID]*knownTable{}, screens: map[*lcr.Layout]*rules.Screen{},
	}
	for _, listing := range origin.Listings {
		v.memory.Note(listing)
		v.tables[listing.ID] = &knownTable{listing: listing}
	}
	for _, def := range origin.Definitions {
		if table := v.tables[def.ID]; table != nil {
			table.opened = &def
		}
	}
	return v
}

func (v *veiledSink) Begin(commit offsets.Commit, origin string) {
	if !v.recent && !commit.LSN.Before(v.opened) {
		v.recent = true
		clear(v.screens)
	}
	v.Sink.Begin(commit, origin)
}

func (v *veiledSink) Change(change *lcr.Change) (err error) {
	switch v.out = *change; {
	case change.Op == lcr.Relist:
		err = v.relist(change)
	case change.Op == lcr.Revise:
		err = v.revise(change)
	case change.Layout != nil:
		screen := v.screen(change.Layout)
		if screen.Stale && v.recent {
			return errStale
		}
		v.out, err = screen.Change(change)
	}
	if err != nil {
		return err
	}
	return v.Sink.Change(&v.out)
}

func (v *veiledSink) screen(layout *lcr.Layout) *rules.Screen {
	screen := v.screens[layout]
	if screen == nil {
		if len(v.screens) >= screensKept {
			clear(v.screens)
		}
		screen = v.veil.Screen(layout, v.knowledge(v.tables[layout.ID]))
		v.screens[layout] = screen
	}
	return screen
}

func (v *veiledSink) knowledge(table *knownTable) rules.Knowledge {
	if table == nil {
		return rules.Knowledge{}
	}
	known := rules.Knowledge{Listing: new(table.listing), Definition: table.revised, Announced: v.announced}
	if known.Definition == nil {
		known.Definition, known.Outrun = table.opened, !v.recent
	}
	known.Listing.Past = v.memory.Recall(table.listing, known.Definition)
	return known
}

func (v *veiledSink) table(id lcr.TableID) *knownTable {
	if v.tables[id] == nil {
		v.tables[id] = &knownTable{}
	}
	return v.tables[id]
}

func (v *veiledSink) relist(change *lcr.Change) error {
	listing, err := change.Listing()
	if err != nil {
		return err
	}
	table := v.table(listing.ID)
	// A rise of Since may stand for a change that no Revision announced.
	if since := table.listing.Since; since != listing.Since && !since.IsZero() {
		if table.revised = nil; v.recent {
			table.opened = nil
		}
	}
	table.listing = listing
	v.memory.Note(listing)
	clear(v.screens)
	return nil
}

// revise learns from a Revision, and leaves in out what Kafka may hold of it.
func (v *veiledSink) revise(change *lcr.Change) error {
	revision, err := change.Revision()
	if err != nil {
		return err
	}
	both := [][]lcr.RevisedTable{revision.Parents, revision.Tables}
	for _, revised := range slices.Concat(both...) {
		table := v.table(revised.Listing.ID)
		revised.Listing.Since = table.listing.Since
		table.listing, table.revised = revised.Listing, &revised.Definition
		v.memory.Note(revised.Listing)
	}
	for _, list := range both {
		for i, revised := range list {
			list[i] = v.veil.Revised(revised, *v.knowledge(v.tables[revised.Listing.ID]).Listing, v.named)
		}
	}
	for _, id := range revision.Dropped {
		delete(v.tables, id)
	}
	clear(v.screens)
	v.out, err = lcr.NewRevise(revision)
	v.out.Place = change.Place
	return err
}

// named returns the tables that have a name in any schema, and those below one that has had it.
func (v *veiledSink) named(name string) (found []rules.Knowledge) {
	above := func(relative lcr.Relative) bool {
		return slices.ContainsFunc(relative.Places, func(place lcr.Place) bool { return place.Name.Table == name })
	}
	for _, table := range v.tables {
		known := v.knowledge(table)
		if !table.listing.Removed && (table.listing.Name.Table == name || slices.ContainsFunc(known.Listing.Past.Kin, above)) {
			found = append(found, known)
		}
	}
	return found
}
