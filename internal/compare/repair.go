package compare

import (
	"cmp"
	"context"
	"time"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/retry"
)

// Repair mends the tables that differ. It finds them while the route runs, and holds the route only to search and mend those.
//
// If the route's programs are not running, it runs them by calling run, which returns once its context ends
// or they need a person.
func (c *Comparison) Repair(ctx context.Context, run func(context.Context) error) (*Report, error) {
	c.standIn = &standIn{run: run}
	defer c.standIn.dismiss()
	found, err := c.survey(ctx, c.Wants, false)
	if err != nil {
		return nil, err
	}
	mended, err := c.survey(ctx, func(listing lcr.Listing) bool {
		table := found.tables[listing.ID]
		return table != nil && table.Differing()+table.Parked > 0
	}, true)
	for id, table := range found.tables {
		switch after := mended.tables[id]; {
		case after != nil && after.Sound():
			found.tables[id] = after
		case after != nil:
			table.Verdict, table.Reason = NotRepaired, after.Reason
		case table.Differing()+table.Parked == 0:
		case err != nil:
			table.Verdict, table.Reason = NotRepaired, err.Error()
		default: // The source has dropped it since.
			delete(found.tables, id)
		}
	}
	report := found.report()
	report.StoodIn = c.standIn.done != nil
	return report, ctx.Err()
}

// standIn runs a route whose own programs do not.
type standIn struct {
	run        func(context.Context) error
	summonedAt time.Time
	cancel     func()
	done       chan struct{}
	err        error
}

// summon starts the stand-in, or starts it again if it has had its time, since the programs that it relied on may be gone.
func (s *standIn) summon(ctx context.Context) error {
	select {
	case <-s.done:
		return retry.Stopf("the route cannot be brought up to the source: %w", cmp.Or(s.err, ctx.Err()))
	default:
	}
	if time.Since(s.summonedAt) < standInPatience {
		return nil
	}
	s.dismiss()
	ctx, s.cancel = context.WithCancel(ctx)
	s.summonedAt, s.done = time.Now(), make(chan struct{})
	go func() {
		defer close(s.done)
		s.err = s.run(ctx)
	}()
	return nil
}

func (s *standIn) dismiss() {
	if s.done != nil {
		s.cancel()
		<-s.done
	}
}
