package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"
)

const (
	pollInterval = 10 * time.Millisecond
	restPerWork  = 5 // a costly poll rests this many times its own duration, to leave the contender the CPU

)

// await returns once the SQL condition holds.
func (db database) await(ctx context.Context, condition string) error {
	_, err := db.firstTrue(ctx, condition)
	return err
}

// firstTrue returns when the first query that found the condition true was sent, so the cost of
// that query is not charged to the contender. It polls from the client: a query that waited in
// the server would hold a snapshot, which stops pruning and slows the contender many times over.
func (db database) firstTrue(ctx context.Context, condition string) (time.Time, error) {
	// A query that queued for a lock would see a later state than the time it was sent.
	query := "SET LOCAL lock_timeout = '1ms'; SET LOCAL jit = off; SET LOCAL max_parallel_workers_per_gather = 0; SELECT " + condition
	for {
		sent := time.Now()
		results, err := db.PgConn().Exec(ctx, query).ReadAll()
		switch {
		case err == nil && string(results[len(results)-1].Rows[0][0]) == "t":
			return sent, nil
		case err == nil || tableNotReady(err):
			err = sleep(ctx, max(pollInterval, restPerWork*time.Since(sent)))
		}
		if err != nil {
			return time.Time{}, fmt.Errorf("wait until %s: %w", condition, err)
		}
	}
}

func tableNotReady(err error) bool {
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	return ok && (refusal.Code == pgerrcode.UndefinedTable || refusal.Code == pgerrcode.LockNotAvailable)
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
