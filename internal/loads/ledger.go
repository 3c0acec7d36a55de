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
	Closed      bool
	definitions map[lcr.TableID]*lcr.Table
}

// Definition returns a table's definition as of the load, or nil if the load does not have it.
func (l *Load) Definition(table lcr.TableID) *lcr.Table { return l.definitions[table] }

// Abandoned reports whether the load closed without finishing table.
func (l *Load) Abandoned(table lcr.TableID) bool { return l.Closed && l.Ends[table] == nil }

// Ledger is the markers read so far. The zero value is empty.
type Ledger struct {
	Inventory *lcr.Inventory // the newest
	// LastDone is the LSN of the newest load that ran to its end.
	LastDone offsets.LSN
	loads    []*Load // oldest first
}

// Add takes the next marker.
func (l *Ledger) Add(marker any) {
	switch marker := marker.(type) {
	case *lcr.Inventory:
		l.Inventory = marker
	case *lcr.Begin:
		if n := len(l.loads); n > 0 {
			l.loads[n-1].Closed = true
		}
		load := &Load{Begin: marker, Ends: map[lcr.TableID]*lcr.End{}, definitions: map[lcr.TableID]*lcr.Table{}}
		for i := range marker.Tables {
			load.definitions[marker.Tables[i].ID] = &marker.Tables[i]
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

func (l *Ledger) open(id string) *Load {
	if n := len(l.loads); n > 0 && l.loads[n-1].Load == id && !l.loads[n-1].Closed {
		return l.loads[n-1]
	}
	return nil
}

// Serving returns the newest load at or above the need's floor that has finished the table or still may.
func (l *Ledger) Serving(need lcr.Need) *Load {
	for _, load := range slices.Backward(l.loads) {
		if !load.LSN.Before(need.Floor) && load.Definition(need.Table) != nil && !load.Abandoned(need.Table) {
			return load
		}
	}
	return nil
}

// Finished returns the end marker of the newest load that meets need, or nil.
func (l *Ledger) Finished(need lcr.Need) *lcr.End {
	for _, load := range slices.Backward(l.loads) {
		if end := load.Ends[need.Table]; end != nil && !load.LSN.Before(need.Floor) {
			return end
		}
	}
	return nil
}
