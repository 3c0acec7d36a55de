package apply

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/zeebo/xxh3"

	"github.com/millrace-db/millrace/internal/fold"
	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/offsets"
)

// Placement is the lane of a table's rows, or one of the constants. Targets store it, so the
// constants and the choice of a key's lane are part of their format.
type Placement int

const (
	// ByKey gives each key a lane. A row that moves to another lane's key is deleted by one and inserted by the other.
	ByKey Placement = -1
	// ByKeyInPlace is ByKey for a table with columns that this would lose, so such a move is a barrier.
	ByKeyInPlace Placement = -2
)

func (p Placement) String() string {
	if p < 0 {
		return "all"
	}
	return strconv.Itoa(int(p))
}

// everyLane stands for a lead that works alone.
const everyLane = -1

// errHalt ends a stream just before a transaction.
var errHalt = errors.New("the stream has halted")

// place divides tables among lanes, given those that the target lets spread.
func place(tables []*Table, lanes int, divisible map[lcr.TableID]Placement, policy *Policy) map[lcr.TableID]Placement {
	placed, next := map[lcr.TableID]Placement{}, 0
	for _, table := range tables {
		shape := fold.NewTable(table.Shape)
		policy.Govern(shape, table.Listing)
		switch placement, divides := divisible[table.ID]; {
		case shape.ApplyHandler != "" || shape.ErrorHandler != "":
			placed[table.ID] = 0 // Handlers can tell the order between their tables.
		case divides:
			placed[table.ID] = placement
		default:
			next++
			placed[table.ID] = Placement(next % lanes)
		}
	}
	return placed
}

// digest is the same for policies that treat these tables' changes alike.
func (p *Policy) digest(tables []*Table) string {
	handlings := map[lcr.TableID]Handling{}
	for _, table := range tables {
		var governed fold.Table
		p.Govern(&governed, table.Listing)
		handlings[table.ID] = governed.Handling
	}
	return strconv.FormatUint(xxh3.HashString(fmt.Sprint(p.OnError, handlings)), 16)
}

// dealer picks out the changes that one lane, or every lane, has yet to apply. It does no I/O.
type dealer struct {
	*Job
	own int
}

func (d *dealer) takes(lane int, commit offsets.LSN) bool {
	return (d.own == lane || d.own == everyLane) && !commit.Before(d.Positions[lane].At.Commit)
}

func (d *dealer) laneOf(key Key) int { return int(uint64(key.Hash) >> 1 % uint64(d.Lanes)) }

// deal reduces change to the dealer's part of it, and reports whether there is one.
// Every lane judges alike whether it is a barrier, which only a lead that works alone passes.
func (d *dealer) deal(change *fold.Change, placement Placement) (ours, barrier bool) {
	if change.Op == lcr.Truncate {
		return d.own == everyLane, d.own != everyLane
	}
	if placement >= 0 {
		return d.takes(int(placement), change.Commit), false
	}
	before, after := keysOf(change)
	from, to := d.laneOf(before), d.laneOf(after)
	if from == to {
		return d.takes(from, change.Commit), false
	}
	whole := change.After()
	if placement == ByKeyInPlace || hasUnchanged(whole) {
		return d.own == everyLane, d.own != everyLane
	}
	leaves, arrives := d.takes(from, change.Commit), d.takes(to, change.Commit)
	if leaves && !arrives {
		change.Op, change.New = lcr.Delete, nil
	} else if arrives && !leaves {
		change.Op, change.Old, change.New = lcr.Insert, nil, whole
	}
	return leaves || arrives, false
}

func hasUnchanged(row lcr.Row) bool {
	return slices.ContainsFunc(row.Values(nil), func(v lcr.Value) bool { return v.Kind() == lcr.Unchanged })
}

func byPosition(a, b Progress) int { return a.At.Commit.Compare(b.At.Commit) }

// furthest is where the lanes of a Spread can all meet.
func (j *Job) furthest() offsets.LSN { return slices.MaxFunc(j.Positions, byPosition).At.Commit }

// halter listens for a lane, to which whatever changes a table is a barrier.
type halter struct{}

func (halter) revised(*lcr.Revision, offsets.LSN) error { return errHalt }
func (halter) relisted(lcr.Listing, offsets.LSN) error  { return errHalt }
func (halter) departed(*departure) error                { return errHalt }
func (halter) ended(func()) error                       { return errHalt }
