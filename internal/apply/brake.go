package apply

import (
	"context"
	"time"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/offsets"
	"github.com/millrace-db/millrace/internal/retry"
	"github.com/millrace-db/millrace/internal/trail"
)

const (
	brakePoll = 5 * time.Millisecond
	// heldBeat is how often a held stream hears that the trail is not at fault.
	heldBeat = time.Second
)

// Limiter knows whether a comparison wants the route to wait for it.
type Limiter interface {
	// Limit is the boundary that the route must not pass for now, or nil. It does no I/O.
	Limit() *offsets.LSN
}

// brake gives a stream the trail up to a limit, so that it commits exactly there and waits.
// It never waits inside a transaction, where the stream would hold locks.
type brake struct {
	limiter Limiter
	read    func(context.Context) (trail.Step, error)
	held    trail.Step // read, and not yet passed on
}

func (b *brake) next(ctx context.Context) (step trail.Step, err error) {
	if b.held.Batch == nil {
		if b.held, err = b.read(ctx); err != nil || b.held.Batch == nil {
			return b.held, err
		}
	}
	step = trail.Step{Size: b.held.Size, First: b.held.First, Next: b.held.First}
	for began := time.Now(); err == nil && time.Since(began) < heldBeat; err = retry.Sleep(ctx, brakePoll) {
		rest := (*lcr.Batch)(nil)
		if limit := b.limiter.Limit(); limit != nil {
			step.Batch, rest = cutAt(b.held.Batch, *limit)
		}
		if rest == nil {
			step, b.held = b.held, trail.Step{}
			break
		}
		if b.held.Batch = rest; step.Batch != nil {
			break
		}
	}
	return step, err
}

// cutAt divides a batch at limit, or at the first boundary above that where it can. Either part may be nil.
func cutAt(batch *lcr.Batch, limit offsets.LSN) (below, rest *lcr.Batch) {
	n := 0
	for ; n < len(batch.Transactions); n++ {
		transaction := &batch.Transactions[n]
		if begun := transaction.LSN.Boundary().Before(batch.From); !begun && !transaction.LSN.Before(limit) {
			break
		}
		if transaction.End.IsZero() {
			return batch, nil
		}
		limit = offsets.Later(limit, transaction.End)
	}
	switch at := limit.Boundary(); {
	case !at.Before(batch.To):
		return batch, nil
	case batch.From.Before(at):
		below, rest = new(*batch), new(*batch)
		below.To, below.Transactions = at, batch.Transactions[:n]
		rest.From, rest.Transactions = at, batch.Transactions[n:]
		return below, rest
	case batch.From.IsBoundary():
		return nil, batch
	}
	return batch, nil
}
