package publish

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/rs/zerolog"

	"github.com/millrace-db/millrace/internal/postgres/session"
	"github.com/millrace-db/millrace/internal/retry"
)

const (
	// The first halves of the advisory lock keys.
	pipelineLock    = 0x6d696c70
	booksLock       = 0x6d696c62
	sequencesLock   = 0x6d696c73
	publicationLock = 0x6d696c6d

	// The application queues behind a waiting lock request, so that wait is short.
	tableLockTimeout = "250ms"
	// Autovacuum gives way only to a request that has waited for deadlock_timeout, 1 s by default.
	vacuumLockTimeout = "1500ms"

	firstPause   = 50 * time.Millisecond
	longestPause = 3 * time.Second
)

// errBusy ends a pass that someone else's locks or DDL kept from finishing.
var errBusy = errors.New("the source is busy")

var errPublicationInUse = fmt.Errorf("%w: an open transaction has created a table", errBusy)

// contention is a lock that was not granted, or a name from the catalog that has gone since.
// The bookkeeping tables can go too, in another pipeline's teardown.
var contention = []string{pgerrcode.LockNotAvailable, pgerrcode.DeadlockDetected, pgerrcode.UndefinedTable, pgerrcode.InvalidSchemaName}

// asBusy turns contention, and any further SQLSTATEs, into errBusy.
func asBusy(err error, further ...string) error {
	if slices.Contains(slices.Concat(contention, further), session.State(err)) {
		return fmt.Errorf("%w: %s", errBusy, err.Error())
	}
	return err
}

// exclusively runs work while no other process changes this pipeline's objects.
func (p Publisher) exclusively(ctx context.Context, conn *pgx.Conn, work func() error) error {
	return holding(ctx, conn, p.lockKey(pipelineLock), work)
}

func (p Publisher) lockKey(purpose int) string {
	return fmt.Sprintf("%d, %d", purpose, crc32.ChecksumIEEE([]byte(p.publicationName()))>>1)
}

// holding runs work under an advisory lock, which outlasts its transactions.
func holding(ctx context.Context, conn *pgx.Conn, key string, work func() error) (err error) {
	// The timeout takes the lock from a process that is frozen. A caller that holds another lock has set it too.
	var timeout string
	err = conn.QueryRow(ctx, "SELECT current_setting('idle_session_timeout'), pg_advisory_lock("+key+"), "+
		"set_config('idle_session_timeout', '10s', false)").Scan(&timeout, nil, nil)
	if err != nil {
		return fmt.Errorf("wait for the pipeline's other processes: %w", err)
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
		defer cancel()
		if unlockErr := execute(ctx, conn, "SET idle_session_timeout = "+session.Literal(timeout), "SELECT pg_advisory_unlock("+key+")"); err == nil {
			err = unlockErr
		}
	}()
	return work()
}

// persist repeats pass while the source is busy. Other processes get their turn in the pauses.
func (p Publisher) persist(ctx context.Context, conn *pgx.Conn, pass func() error) error {
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		err := asBusy(p.exclusively(ctx, conn, pass))
		if !errors.Is(err, errBusy) {
			return err
		}
		zerolog.Ctx(ctx).Debug().Err(err).Msg("trying again")
		if ended := retry.Sleep(ctx, pause); ended != nil {
			return fmt.Errorf("%w; gave up: %w", err, ended)
		}
	}
}

// flushLocally makes a commit reach the stream at once, without waiting for a standby.
const flushLocally = "SET LOCAL synchronous_commit = local"

// withBooks runs work in a transaction that has the bookkeeping tables to itself,
// among all pipelines. The server ends it if this process freezes while it holds locks.
func withBooks(ctx context.Context, conn *pgx.Conn, work func() error) error {
	begin := script("BEGIN", flushLocally, "SET LOCAL idle_in_transaction_session_timeout = '3s'",
		fmt.Sprintf("SELECT pg_advisory_xact_lock(%d, 0)", booksLock), setLockTimeout(tableLockTimeout))
	return pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{BeginQuery: begin}, func(pgx.Tx) error { return work() })
}

func setLockTimeout(timeout string) string { return "SET LOCAL lock_timeout = '" + timeout + "'" }

func execute(ctx context.Context, conn *pgx.Conn, statements ...string) error {
	if len(statements) == 0 {
		return nil
	}
	_, err := conn.Exec(ctx, script(statements...))
	return err
}

// claimPublication comes before any table's lock, or the application would queue behind a wait for another's migration.
func claimPublication(ctx context.Context, conn *pgx.Conn, s state, changes []change) error {
	if !slices.ContainsFunc(changes, func(c change) bool { return c.altersPublication }) {
		return nil
	}
	_, err := conn.Exec(ctx, "SELECT pg_advisory_xact_lock($1, hashtext($2))", publicationLock, s.PublicationName)
	if session.State(err) == pgerrcode.LockNotAvailable {
		return errPublicationInUse
	}
	return err
}

// lockStatements lock the table of a change, waiting briefly or not at all.
func lockStatements(c change, wait bool) []string {
	lock := func(mode lockMode) string {
		return "LOCK TABLE ONLY " + session.Table(c.table.Name) + " IN " + mode.sql() + " MODE"
	}
	switch {
	case c.lock == noLock:
		return nil
	case !wait:
		return []string{lock(c.lock) + " NOWAIT"}
	}
	// The weak lock moves autovacuum aside without holding up reads or writes. It is let
	// go again, because upgrading it could make a migration the victim of a deadlock.
	return []string{"SAVEPOINT vacuum", setLockTimeout(vacuumLockTimeout), lock(againstDDL), "ROLLBACK TO vacuum", lock(c.lock)}
}

// logHolders names the processes whose locks match condition, oldest transaction first.
func logHolders(ctx context.Context, conn *pgx.Conn, message, condition string) {
	rows, _ := conn.Query(ctx, `
		SELECT coalesce('process ' || l.pid, 'a prepared transaction')
			|| coalesce(' (' || nullif(concat_ws(', ', usename, nullif(application_name, ''), state), '') || ')', '')
		FROM (SELECT DISTINCT pid FROM pg_locks WHERE granted AND pid IS DISTINCT FROM pg_backend_pid() AND `+condition+`) l
		LEFT JOIN pg_stat_activity a USING (pid) ORDER BY xact_start, pid LIMIT 5`, pgx.QueryExecModeExec)
	holders, err := pgx.CollectRows(rows, pgx.RowTo[string])
	zerolog.Ctx(ctx).Warn().Err(err).Strs("blocked_by", holders).Msg(message)
}

func logPublicationHolder(ctx context.Context, conn *pgx.Conn) {
	logHolders(ctx, conn, "a new table waits for the end of a transaction that has created another",
		fmt.Sprintf("locktype = 'advisory' AND classid = %d AND %s", publicationLock, inThisDatabase))
}

const inThisDatabase = "database = (SELECT oid FROM pg_database WHERE datname = current_database())"

func logTableHolders(ctx context.Context, conn *pgx.Conn, c change) {
	condition := fmt.Sprintf("relation = %d::oid AND %s", c.table.ID, inThisDatabase)
	if c.lock < againstAll {
		condition += " AND mode NOT IN ('AccessShareLock', 'RowShareLock')"
	}
	logHolders(ctx, conn, "waiting for a brief lock on "+c.table.Name.String(), condition)
}
