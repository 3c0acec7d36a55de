package apply

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/millrace-db/millrace/internal/lcr"
)

// excusePatience is how long a route that is about to stop waits for snapshot's word.
const excusePatience = 10 * time.Second

// excuse returns cause, unless that is a row which the target refuses because of a schema change that was
// not announced, such as a new enum label. The listing that tells of it lies further on in the trail.
func (t *tenure) excuse(ctx context.Context, cause error) error {
	unfit, ok := errors.AsType[*misfit](cause)
	if !ok || t.Until != nil || unfit.rejection.Kind != RejectedValue && unfit.rejection.Kind != DuplicateKey {
		return cause
	}
	if err := t.recallTables(ctx); err != nil { // A wave may have moved the table on.
		return err
	}
	table := t.roster.tables[unfit.change.Table.ID]
	if table == nil || table.ByHand {
		return cause
	}
	asking, cancel := context.WithTimeout(ctx, excusePatience)
	defer cancel()
	inventory, err := t.awaitInventory(asking, unfit.commit().Next())
	if err != nil {
		return cause
	}
	at := slices.IndexFunc(inventory.Listings, func(l lcr.Listing) bool { return l.ID == table.ID && table.LoadedAt.Before(l.Since) })
	if at < 0 {
		return cause
	}
	c := t.consequenceAt(t.roster, unfit.commit())
	if err := c.deviate(new(*table), inventory.Listings[at].Since, inventory.Listings[at].Reason); err != nil {
		return err
	}
	c.report(ctx)
	if err := t.store(ctx, amendment{save: c.save, forget: c.undo}, nil); err != nil {
		return err
	}
	return errWaveOutdated
}
