package publish

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/rs/zerolog"

	"github.com/millrace-db/millrace/internal/lcr"
)

// tablesPerTransaction trades round trips against how long each table stays locked.
const tablesPerTransaction = 25

var errChangedMeanwhile = fmt.Errorf("%w: the table changed meanwhile", errBusy)

// leaveTablesToWatcher has the event triggers announce what the transaction does, but publish and mend nothing.
const leaveTablesToWatcher = "SET LOCAL millrace.watching = 'on'"

// enact makes the changes. A table that is in use holds up no other: it is left for the next pass.
func (p Publisher) enact(ctx context.Context, conn *pgx.Conn, s state, changes []change) error {
	var busy error
	var publicationInUse bool
	mustWait := func(c change) bool { return publicationInUse && c.altersPublication }
	for group := range slices.Chunk(slices.DeleteFunc(slices.Clone(changes), change.idle), tablesPerTransaction) {
		if group = slices.DeleteFunc(group, mustWait); len(group) == 0 {
			continue
		}
		// Waiting for one table while holding another could deadlock with the application.
		err := p.enactTogether(ctx, conn, s, group, false)
		if err == nil {
			continue
		}
		if !errors.Is(err, errBusy) {
			return err
		}
		for _, c := range group {
			if mustWait(c) {
				continue
			}
			switch err := p.enactTogether(ctx, conn, s, []change{c}, true); {
			case errors.Is(err, errPublicationInUse):
				logPublicationHolder(ctx, conn)
				busy, publicationInUse = err, true
			case errors.Is(err, errBusy):
				logTableHolders(ctx, conn, c)
				busy = fmt.Errorf("%s: %w", c.table.Name, err)
			case err != nil:
				return fmt.Errorf("%s: %w", c.table.Name, err)
			}
		}
	}
	return busy
}

// enactTogether changes tables and their listings in one transaction, so that
// the stream has no change of a newly published table before its listing.
func (p Publisher) enactTogether(ctx context.Context, conn *pgx.Conn, s state, planned []change, wait bool) error {
	var changes []change
	err := withBooks(ctx, conn, func() (err error) {
		if changes, err = p.lockAndDecide(ctx, conn, s, planned, wait); err != nil {
			return err
		}
		if err := p.alterTables(ctx, conn, s, changes); err != nil {
			return err
		}
		return p.writeListings(ctx, conn, changes)
	})
	if err != nil {
		return asBusy(err)
	}
	for _, c := range changes {
		if c.listing == removeListing || c.listing == raiseListing && c.table.Listed != nil {
			zerolog.Ctx(ctx).Info().Stringer("table", c.table.Name).Bool("published", c.published).
				Str("reason", c.reason).Msg("a source table changed")
		}
	}
	return nil
}

// lockAndDecide decides again under the locks, since the plan was made without them.
func (p Publisher) lockAndDecide(ctx context.Context, conn *pgx.Conn, s state, planned []change, wait bool) ([]change, error) {
	if err := claimPublication(ctx, conn, s, planned); err != nil {
		return nil, err
	}
	locks := []string{leaveTablesToWatcher}
	var ids []lcr.TableID
	for _, c := range planned {
		locks, ids = append(locks, lockStatements(c, wait)...), append(ids, c.table.ID)
	}
	if err := execute(ctx, conn, locks...); err != nil {
		return nil, err
	}
	tables, err := p.readTables(ctx, conn, s, ids)
	if err != nil {
		return nil, err
	}
	var changes []change
	for _, t := range tables {
		plan := planned[slices.Index(ids, t.ID)]
		t.Past = t.Past.With(plan.table.Past) // Only the plan has seen all of its kin.
		c := p.decide(s, t)
		if c.lock > plan.lock || c.altersPublication && !plan.altersPublication ||
			c.lock != noLock && t.Name != plan.table.Name || len(c.findings) > len(plan.findings) {
			return nil, errChangedMeanwhile
		}
		changes = append(changes, c)
	}
	return changes, nil
}

// alterTables runs the statements of the changes, and looks again at the tables that they alter.
// What the event triggers have failed to announce of that raises Since.
func (p Publisher) alterTables(ctx context.Context, conn *pgx.Conn, s state, changes []change) error {
	var statements []string
	var altered []lcr.TableID
	for _, c := range changes {
		statements = append(statements, c.statements...)
		if c.published && c.lock != noLock {
			altered = append(altered, c.table.ID)
		}
	}
	if err := execute(ctx, conn, statements...); err != nil || altered == nil {
		return err
	}
	tables, err := p.readTables(ctx, conn, s, altered)
	for _, t := range tables {
		c := &changes[slices.IndexFunc(changes, func(c change) bool { return c.table.ID == t.ID })]
		// No lock on a table keeps its types from changing.
		if t.Unsettled || t.Shape.Types != c.table.Shape.Types {
			return errChangedMeanwhile
		}
		t.Past = t.Past.With(c.table.Past)
		if c.table = t; c.listing != raiseListing {
			c.list()
		}
	}
	return err
}
