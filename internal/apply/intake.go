package apply

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/loads"
	"github.com/millrace-db/millrace/internal/retry"
	"github.com/millrace-db/millrace/internal/rules"
)

// intake is one table's way through a load.
type intake struct {
	*Table
	loader *rules.Loader
	tally  lcr.Tally
	seen   map[int64]bool // chunk indexes
	shared bool           // other lanes copy some of them
	// copied is wholly free when every chunk so far is in the target.
	copied *semaphore.Weighted
}

// newIntake moves table to the start of load, unless its rules cannot work on that.
func (r *Route) newIntake(table *Table, load *loads.Load) (*intake, error) {
	definition, content := load.Table(table.ID)
	table.Name = definition.Name
	plan, err := r.plan(table, definition)
	if err != nil {
		return nil, err
	}
	in := &intake{Table: table, seen: map[int64]bool{}, copied: semaphore.NewWeighted(math.MaxInt64)}
	if table.Rows, table.ExpectedRows = 0, 0; !table.Bare {
		if in.loader, err = plan.Loader(content.Fields, time.Now()); errors.Is(err, rules.ErrWithheld) {
			return nil, err
		} else if err != nil {
			return nil, retry.Stop(err)
		}
		table.ExpectedRows = content.Rows
	}
	table.Phase, table.Incoming, table.plan, table.Rules = Loading, Form{definition, plan.Target}, plan, r.Rules.Digest(table.Listing)
	table.LoadedAt, table.From, table.Hint = load.LSN, load.LSN, load.Trail
	return in, nil
}

func (in *intake) count(chunk *lcr.Chunk) {
	in.seen[chunk.Index] = true
	in.tally.Add(chunk)
}

// copying returns the step that copies a chunk, alone or as one of a haul's lanes. If that fails, the table is never finished.
func (in *intake) copying(chunk *lcr.Chunk, hauled bool) Step {
	in.copied.TryAcquire(1)
	return func(ctx context.Context, session Session) error {
		shaped, err := in.loader.Chunk(chunk)
		if err != nil {
			return retry.Stopf("a rule fails on a row of %s: %w (%s); correct the rule and start again", in.Name, err, chunk.Whence())
		}
		store := session.Copy
		if hauled {
			store = session.(LaneSession).CopyOnce
		}
		if err := store(ctx, in.Table, shaped); err != nil {
			return fmt.Errorf("load %s: %w (%s)", in.Name, err, chunk.Whence())
		}
		in.copied.Release(1)
		return nil
	}
}

func (in *intake) awaitCopies(ctx context.Context) error {
	return in.copied.Acquire(ctx, math.MaxInt64)
}
