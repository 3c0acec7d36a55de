// Package loads keeps account of the markers in a source's loads topic, and
// decides which load serves which table. It does no I/O.
package loads

import (
	"slices"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/offsets"
)

// Load is one run of snapshot.
type Load struct {
	*lcr.Begin
	Ends map[lcr.TableID]*lcr.End
	// Closed loads get no further End.
	Closed bool
	places map[lcr.TableID]int // in Tables and Contents
}

// Table returns a table's definition as of the load and what the load holds of it, or nils.
func (l *Load) Table(id lcr.TableID) (*lcr.Table, *lcr.Content) {
	at, found := l.places[id]
	if !found {
		return nil, nil
	}
	return &l.Tables[at], &l.Contents[at]
}

// suits reports whether the load meets need once it has finished the table.
func (l *Load) suits(need lcr.Need) bool {
	_, content := l.Table(need.Table)
	return content != nil && !l.LSN.Before(need.Floor) && (need.Bare || !content.Bare)
}

// Abandoned reports whether the load closed without finishing table.
func (l *Load) Abandoned(table lcr.TableID) bool { return l.Closed && l.Ends[table] == nil }

// Ledger is the markers read so far. The zero value is empty.
type Ledger struct {
	Inventory *lcr.Inventory // the newest
	// LastDone is the LSN of the newest load that ran to its end.
	LastDone offsets.LSN
	// Ceiling, if set, hides the inventories and loads above it. Passed says that there is one.
	Ceiling *offsets.LSN
	Passed  bool
	loads   []*Load // oldest first
}

// Add takes the next marker.
func (l *Ledger) Add(marker any) {
	switch marker := marker.(type) {
	case *lcr.Inventory:
		if !l.hides(marker.LSN) {
			l.Inventory = marker
		}
	case *lcr.Begin:
		if l.Load(marker.Load) != nil {
			return // A mirror repeats itself after a restart.
		}
		if n := len(l.loads); n > 0 {
			l.loads[n-1].Closed = true
		}
		if l.hides(marker.LSN) {
			return
		}
		load := &Load{Begin: marker, Ends: map[lcr.TableID]*lcr.End{}, places: map[lcr.TableID]int{}}
		for i := range min(len(marker.Tables), len(marker.Contents)) {
			load.places[marker.Tables[i].ID] = i
		}
		l.loads = append(l.loads, load)
	case *lcr.End:
		if load := l.open(marker.Load); load != nil {
			load.Ends[marker.Table] = marker
		}
	case *lcr.Done:
		if load := l.open(marker.Load); load != nil {
			load.Closed, l.LastDone = true, load.LSN
		}
	}
}

func (l *Ledger) hides(lsn offsets.LSN) bool {
	above := l.Ceiling != nil && l.Ceiling.Before(lsn)
	l.Passed = l.Passed || above
	return above
}

func (l *Ledger) open(id string) *Load {
	if n := len(l.loads); n > 0 && l.loads[n-1].Load == id && !l.loads[n-1].Closed {
		return l.loads[n-1]
	}
	return nil
}

// Load returns the load with that id, or nil.
func (l *Ledger) Load(id string) *Load {
	if at := slices.IndexFunc(l.loads, func(load *Load) bool { return load.Load == id }); at >= 0 {
		return l.loads[at]
	}
	return nil
}

// Serving returns the newest load at or above the need's floor that has finished the table or still may.
func (l *Ledger) Serving(need lcr.Need) *Load {
	for _, load := range slices.Backward(l.loads) {
		if load.suits(need) && (need.Bare || !load.Abandoned(need.Table)) {
			return load
		}
	}
	return nil
}

// Finished returns the end marker of the newest load that meets need, or nil.
func (l *Ledger) Finished(need lcr.Need) *lcr.End {
	for _, load := range slices.Backward(l.loads) {
		if end := load.Ends[need.Table]; end != nil && load.suits(need) {
			return end
		}
	}
	return nil
}

// FinishedAt returns the load taken at lsn if it meets need and has finished the table, or nil.
func (l *Ledger) FinishedAt(need lcr.Need, lsn offsets.LSN) *Load {
	for _, load := range l.loads {
		if load.LSN == lsn && load.Ends[need.Table] != nil && load.suits(need) {
			return load
		}
	}
	return nil
}

// Met reports whether need takes no further work of snapshot.
func (l *Ledger) Met(need lcr.Need) bool {
	return l.Finished(need) != nil || need.Bare && l.Serving(need) != nil
}
