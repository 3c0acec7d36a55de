package e2e

import (
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/millrace-db/millrace/internal/sandbox"
)

func (d *database) pgbench(args ...string) *sandbox.Process {
	d.t.Helper()
	process, err := sandbox.StartProcess(filepath.Join(d.t.TempDir(), "pgbench.log"), d.server.Tool("pgbench"), append(args, d.url)...)
	must(d.t, err)
	d.t.Cleanup(process.Kill)
	return process
}

func (s server) newBank(t *testing.T) *database {
	t.Helper()
	d := s.newDatabase(t)
	must(t, d.pgbench("--initialize", "--quiet").Wait())
	return d
}

// trade returns once pgbench is writing to a bank.
func (d *database) trade() (stop func()) {
	d.t.Helper()
	process := d.pgbench("--no-vacuum", "--client=2", "--rate=200", "--time=3600")
	d.awaitTrades()
	return func() {
		process.Kill()
		// A commit may still be on its way.
		d.await("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'pgbench'", "0")
	}
}

// awaitTrades returns once a bank has had some more transactions.
func (d *database) awaitTrades() {
	d.t.Helper()
	d.await("SELECT count(*) > 50 + "+d.sql("SELECT count(*) FROM pgbench_history")+" FROM pgbench_history", "t")
}

// readBooks is one statement, so that it sees the tables' states and their rows in one snapshot.
const readBooks = `SELECT
	(SELECT count(*) = 4 FROM millrace.tables WHERE state = 'streaming'),
	(SELECT coalesce(sum(abalance), 0) FROM pgbench_accounts), (SELECT coalesce(sum(tbalance), 0) FROM pgbench_tellers),
	(SELECT coalesce(sum(bbalance), 0) FROM pgbench_branches), (SELECT coalesce(sum(delta), 0) FROM pgbench_history)`

// auditor keeps reading a bank's target. Once all four tables stream, every read must balance.
type auditor struct {
	balanced atomic.Int64
	stop     func()
}

func audit(target *database) *auditor {
	conn, done, a := target.connect(), make(chan struct{}), new(auditor)
	var reading sync.WaitGroup
	a.stop = sync.OnceFunc(func() { close(done); reading.Wait() })
	target.t.Cleanup(a.stop)
	ctx := target.t.Context()
	reading.Go(func() {
		for {
			select {
			case <-done:
				return
			case <-time.After(40 * time.Millisecond):
			}
			var streaming bool
			var sums [4]int64
			err := conn.QueryRow(ctx, readBooks).Scan(&streaming, &sums[0], &sums[1], &sums[2], &sums[3])
			_, refused := errors.AsType[*pgconn.PgError](err)
			switch {
			case ctx.Err() != nil, a.balanced.Load() == 0 && (refused || err == nil && !streaming):
				continue // Before the hand-over, tables come and go.
			case err == nil && streaming && sums == [4]int64{sums[0], sums[0], sums[0], sums[0]}:
				a.balanced.Add(1)
				continue
			case err == nil:
				err = fmt.Errorf("streaming is %t, and accounts, tellers, branches and history sum to %v", streaming, sums)
			}
			target.t.Errorf("a read of the target: %v", err)
			return
		}
	})
	return a
}
