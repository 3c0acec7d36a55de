package apply

import (
	"context"
	"time"

	"github.com/millrace-db/millrace/internal/fold"
	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/offsets"
	"github.com/millrace-db/millrace/internal/selection"
)

// Target is a database as one route sees it.
type Target interface {
	// Acquire waits until no live process holds the route, and fences every earlier holder.
	Acquire(ctx context.Context) (Lease, error)
	// Indexing returns the steps that follow a table's rows. They may run side by side, each on any session.
	Indexing(table *Table) []Step
}

// Lease is the sole right to write a route. Once it is lost, no Session opens,
// and those that are open can commit nothing after a successor has acquired it.
type Lease interface {
	// Hold keeps the lease until ctx ends or it is lost.
	Hold(ctx context.Context) error
	Open(ctx context.Context) (Session, error)
	// Close gives the lease up, and records why the route has stopped if cause is not nil.
	Close(cause error)
}

// Session is one connection. Its first write opens a transaction; Close rolls an open one back.
type Session interface {
	Resolver

	State(ctx context.Context) (State, error)
	// IsSource reports whether the target is the very database that source names.
	IsSource(ctx context.Context, source string) (bool, error)

	// Write checks every statement's row count. A *Rejection leaves the transaction as it was before the call.
	Write(ctx context.Context, nets []fold.Net) error
	// Save stores the tables' states, without their definitions.
	Save(ctx context.Context, tables ...*Table) error
	// Forget removes a table's state. It undoes an unfinished load, and leaves a streaming table as it is.
	Forget(ctx context.Context, table *Table) error
	// Commit ends the transaction, with the route's progress if that is not nil.
	// After an error it may have committed. Unless durable, a crash of the target may undo it, and all later ones.
	Commit(ctx context.Context, progress *Progress, durable bool) error

	// Provide makes table empty and ready for the rows of definition, and records that in both.
	// It discards only rows that an earlier load of this route wrote.
	Provide(ctx context.Context, table *Table, definition *lcr.Table) error
	// Copy adds a chunk's rows and commits them.
	Copy(ctx context.Context, table *Table, chunk *lcr.Chunk) error
	// Finish follows the steps of Indexing.
	Finish(ctx context.Context, table *Table) error
	// Link adds what ties the fresh tables to each other and to the rest of all.
	Link(ctx context.Context, all, fresh []*Table) error
	// Remember keeps what a load brings beside its tables, until Furnish.
	Remember(ctx context.Context, furniture *lcr.Furniture) error
	// Furnish follows Link, with whatever of that the route's tables now allow.
	Furnish(ctx context.Context, job Furnishing) error
	// Advance sets sequences.
	Advance(ctx context.Context, sequences []lcr.Sequence) error

	Close()
}

// Furnishing says which objects beside its tables a route wants.
type Furnishing struct {
	Tables    []*Table // all that are streaming or about to
	Selection selection.Set
	Objects   bool // false if the user makes them, and only sequences are set
}

// Step is work that commits by itself.
type Step func(ctx context.Context, on Session) error

// Rejection says that the target refused a write, and will refuse it again.
type Rejection struct{ Cause error }

func (r *Rejection) Error() string { return r.Cause.Error() }

// State is what a target remembers of a route.
type State struct {
	Progress *Progress // nil before the first inventory
	Tables   []*Table
}

// Progress is how far a route's streaming tables have come.
type Progress struct {
	offsets.Checkpoint
	AsOf      time.Time   // when the source was in that state
	Source    string      // which database that is
	Selection string      // the patterns that chose the tables
	ListedAt  offsets.LSN // of the inventory that they were chosen from
}

// Phase is a table's state on a target.
type Phase string

// A table goes through these in order.
const (
	Waiting    Phase = "waiting"
	Loading    Phase = "loading"
	CatchingUp Phase = "catching up"
	Streaming  Phase = "streaming"
)

// Table is one table of a route.
type Table struct {
	// Listing's Since is the table's floor: the lowest LSN of a load that can serve it.
	lcr.Listing
	Phase Phase

	Definition *lcr.Table  // the source's; nil until a load has begun
	Shape      *lcr.Table  // the target's, which rules make of that
	Filled     bool        // readers rely on its rows, so a load replaces them in one commit
	Created    bool        // by Millrace, not by the user
	Missing    bool        // someone has dropped or renamed it on the target since
	LoadedAt   offsets.LSN // the load's consistent LSN
	Rows       int64       // that the load brought

	// From is where its changes start: it has every transaction that committed
	// below, and none above until it streams. Hint finds From in the trail.
	From offsets.LSN
	Hint offsets.Bookmark
}

func (t *Table) need() lcr.Need { return lcr.Need{Table: t.ID, Floor: t.Since} }

// reloadFrom sends a table that is not streaming back to wait for a load at or above floor.
func (t *Table) reloadFrom(floor offsets.LSN) {
	t.Since, t.Phase = offsets.Later(t.Since, floor), Waiting
}
