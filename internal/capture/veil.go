package capture

import (
	"errors"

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
	veil        *rules.Veil
	listings    map[lcr.TableID]*lcr.Listing
	definitions map[lcr.TableID]*lcr.Table
	screens     map[*lcr.Layout]*rules.Screen

	opened offsets.LSN
	recent bool // the open transaction committed after the definitions may have been read
	out    lcr.Change
}

func veiled(sink Sink, veil *rules.Veil, origin Origin) Sink {
	if veil == nil {
		return sink
	}
	v := &veiledSink{
		Sink: sink, veil: veil, opened: origin.End,
		listings: map[lcr.TableID]*lcr.Listing{}, definitions: map[lcr.TableID]*lcr.Table{}, screens: map[*lcr.Layout]*rules.Screen{},
	}
	for _, listing := range origin.Listings {
		v.listings[listing.ID] = &listing
	}
	for _, def := range origin.Definitions {
		v.definitions[def.ID] = &def
	}
	return v
}

func (v *veiledSink) Begin(commit offsets.Commit, origin string) {
	v.recent = !commit.LSN.Before(v.opened)
	v.Sink.Begin(commit, origin)
}

func (v *veiledSink) Change(change *lcr.Change) (err error) {
	if change.Op == lcr.Relist {
		if err := v.relist(change); err != nil {
			return err
		}
	}
	if change.Layout == nil {
		return v.Sink.Change(change)
	}
	screen := v.screen(change.Layout)
	if screen.Stale && v.recent {
		return errStale
	}
	if v.out, err = screen.Change(change); err != nil {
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
		screen = v.veil.Screen(layout, v.listings[layout.ID], v.definitions[layout.ID])
		v.screens[layout] = screen
	}
	return screen
}

func (v *veiledSink) relist(change *lcr.Change) error {
	listing, err := change.Listing()
	if err != nil {
		return err
	}
	if known := v.listings[listing.ID]; v.recent && (known == nil || known.Since != listing.Since) {
		delete(v.definitions, listing.ID)
	}
	v.listings[listing.ID] = &listing
	clear(v.screens)
	return nil
}
