package source

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/rs/zerolog"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/postgres/publish"
	"github.com/millrace-db/millrace/internal/postgres/session"
	"github.com/millrace-db/millrace/internal/retry"
	"github.com/millrace-db/millrace/internal/snapshot"
)

// turn is a connection that holds the pipeline's advisory lock for snapshots.
type turn struct {
	*Source
	conn *pgx.Conn
}

// TakeTurn implements snapshot.Source.
func (s *Source) TakeTurn(ctx context.Context) (snapshot.Turn, error) {
	conn, err := s.connect(ctx)
	if err != nil {
		return nil, err
	}
	key := session.LockKey("snapshot", s.Publisher.Pipeline, s.Publisher.Site)
	if err := session.AwaitLock(ctx, conn, key, "another snapshot is at work on the source: standing by"); err != nil {
		session.Close(conn)
		return nil, err
	}
	return &turn{Source: s, conn: conn}, nil
}

func (t *turn) Close() { session.Close(t.conn) }

func (t *turn) Inventory(ctx context.Context) (inventory *lcr.Inventory, err error) {
	// Capture reports a table that cannot be published; the others can be loaded.
	if err := t.Publisher.Sync(ctx, t.conn); err != nil && !errors.Is(err, publish.ErrUnfit) {
		return nil, err
	}
	// The mark moves an idle log on, and has capture report that at once.
	if _, err := t.Publisher.Mark(ctx, t.conn); err != nil {
		return nil, err
	}
	inventory = new(lcr.Inventory)
	if inventory.Source, err = publish.Identity(ctx, t.conn); err != nil {
		return nil, err
	}
	if inventory.Branch, err = session.Timeline(ctx, t.conn); err != nil {
		return nil, err
	}
	inventory.LSN, inventory.Listings, err = t.Publisher.Inventory(ctx, t.conn)
	return inventory, err
}

// reportOpenWriters names, until ctx ends, the transactions that a new slot has to wait for.
func (t *turn) reportOpenWriters(ctx context.Context) {
	const after = 5 * time.Second
	for retry.Sleep(ctx, after) == nil {
		var pids []int32
		// A cancelled query would cost the connection, and the turn with it.
		err := t.conn.QueryRow(context.WithoutCancel(ctx), `
			SELECT array_agg(DISTINCT blocker) FROM pg_stat_activity, unnest(pg_blocking_pids(pid)) blocker
			WHERE backend_type = 'walsender' AND usename = current_user`).Scan(&pids)
		zerolog.Ctx(ctx).Warn().Err(err).Ints32("pids", pids).Msg("the load waits for the source's open write transactions to end")
	}
}
