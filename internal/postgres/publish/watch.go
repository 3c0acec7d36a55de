package publish

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
)

// Watcher repeats a publisher's Sync, and spares an idle server the reading of its catalog.
type Watcher struct {
	Publisher
	inStepAt string // the server's snapshot before the last Sync that succeeded
}

// Sync looks only at the sequences if no transaction has ended since the last call, for they move without one.
func (w *Watcher) Sync(ctx context.Context, conn *pgx.Conn) error {
	var snapshot string
	if err := conn.QueryRow(ctx, "SELECT pg_current_snapshot()::text").Scan(&snapshot); err != nil {
		return fmt.Errorf("look for new transactions: %w", err)
	}
	if snapshot == w.inStepAt {
		if err := asBusy(w.followSequences(ctx, conn)); !errors.Is(err, errBusy) {
			return err
		}
	}
	err := w.Publisher.Sync(ctx, conn)
	if err == nil {
		w.inStepAt = snapshot
	}
	return err
}
