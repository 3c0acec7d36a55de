package session

import (
	"context"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/rs/zerolog"
	"github.com/zeebo/xxh3"

	"github.com/millrace-db/millrace/internal/monitor"
	"github.com/millrace-db/millrace/internal/retry"
)

const lockPoll = 100 * time.Millisecond

// LockKey names an advisory lock. It is never negative, so pg_locks shows it plainly.
func LockKey(parts ...string) int64 {
	return int64(xxh3.HashString("millrace\x00"+strings.Join(parts, "\x00")) >> 1)
}

// AwaitLock takes an advisory lock for the life of conn, and logs waiting if that takes over a second.
// It polls, because a statement that waited would hold a snapshot and keep vacuum from its work.
func AwaitLock(ctx context.Context, conn *pgx.Conn, key int64, waiting string) error {
	defer monitor.Of(ctx).StandingBy()()
	tries := 0
	return retry.Until(ctx, lockPoll, func() (taken bool, err error) {
		if tries++; tries == int(time.Second/lockPoll) {
			zerolog.Ctx(ctx).Info().Msg(waiting)
		}
		err = conn.QueryRow(ctx, "SELECT pg_try_advisory_lock($1)", key).Scan(&taken)
		return taken, err
	})
}
