package apply

import (
	"context"
	"fmt"

	"github.com/millrace-db/millrace/internal/fold"
	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/offsets"
)

// journalBudget replaces runBudget where nothing folds, so that a longer run would only save a commit.
const journalBudget = 8 << 20

// Journal is a Session whose target holds the changes themselves, and nothing but tables.
// What it has published it cannot take back, so it is given only loads that snapshot has finished.
type Journal interface {
	Session
	// Append publishes changes in order. Close does not undo that: the journal passes over those that it is given again.
	// It stops with an *Unpublishable at a change that it can never take.
	Append(ctx context.Context, changes []fold.Change) error
}

// Indexer is a Target that has work to do between a table's rows and Finish.
type Indexer interface {
	// Indexing returns steps that may run side by side, each on any session.
	Indexing(table *Table) []Step
}

func (r *Route) indexing(table *Table) []Step {
	if indexer, ok := r.Target.(Indexer); ok {
		return indexer.Indexing(table)
	}
	return nil
}

// onDatabase does work that means nothing to a Journal.
func onDatabase(session Session, work func(Database) error) error {
	if database, ok := session.(Database); ok {
		return work(database)
	}
	return nil
}

// occupied returns those of tables that have parked changes.
func occupied(ctx context.Context, session Session, tables ...lcr.TableID) (ids []lcr.TableID, err error) {
	err = onDatabase(session, func(database Database) error {
		ids, err = database.Occupied(ctx, tables)
		return err
	})
	return ids, err
}

// Unpublishable is a change, or a loaded row as an insert, that a Journal cannot take. Its Cause gives the way out.
type Unpublishable struct {
	Change fold.Change
	Cause  error
}

func (e *Unpublishable) commit() offsets.LSN { return e.Change.Commit }

func (e *Unpublishable) Error() string {
	return fmt.Sprintf("row%s of %s, at %s, cannot be published: %v", describeRow(&e.Change), e.Change.Table.Name, e.Change.Commit, e.Cause)
}
