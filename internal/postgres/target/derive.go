package target

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/millrace-db/millrace/internal/apply"
	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/postgres/ctas"
	"github.com/millrace-db/millrace/internal/postgres/session"
)

// The route stands still while a query runs, and few rows are soon sent instead.
const (
	derivingTime       = 30 * time.Second
	derivingTimePerRow = time.Minute / 1_000_000
	// derivingGrace ends the connection of a query that catches its timeout.
	derivingGrace = 10 * time.Second
)

//go:embed derive.sql
var derivingFunctions string

// attempts has the tables whose query has begun and not returned. One that costs the connection is not run again.
var attempts sync.Map

func rejectf(format string, args ...any) error {
	return &apply.Rejection{Cause: fmt.Errorf(format, args...)}
}

// Derive implements apply.Deriver.
func (w *writer) Derive(ctx context.Context, table *apply.Table, query *lcr.Query, readable []*apply.Table) error {
	d := derivation{table: cmp.Or(table.Shape, table.Incoming.Shape), query: query, limit: derivingTime + time.Duration(query.Rows)*derivingTimePerRow}
	var plain bool
	switch d.text, plain = ctas.Query(query.Text); {
	case !plain:
		return rejectf("it was not made by one plain statement")
	case query.Rows == 0:
		return nil
	}
	for _, other := range readable {
		if other.Shape != nil && other.ID != table.ID {
			d.readable = append(d.readable, other.Shape)
		}
	}
	attempt := fmt.Sprintf("%q %q %d", w.route(), w.Site, table.ID)
	if _, again := attempts.LoadOrStore(attempt, true); again {
		return rejectf("the connection was lost while its query ran")
	}
	err := w.derive(ctx, d)
	if !w.conn.IsClosed() {
		attempts.Delete(attempt)
	}
	return err
}

// derivation is one table to fill.
type derivation struct {
	table    *lcr.Table
	query    *lcr.Query
	text     string // the query without the statement around it
	readable []*lcr.Table
	limit    time.Duration
}

// derive leaves the transaction usable and the session as it was, unless it loses the connection.
func (w *writer) derive(ctx context.Context, d derivation) error {
	// The query can give up the session's lock, which fences a successor, but not a transaction's.
	if err := w.exec(ctx, fmt.Sprintf("SELECT pg_catalog.pg_advisory_xact_lock_shared(%d); SAVEPOINT derive", w.workLock(0))); err != nil {
		return err
	}
	bounded, cancel := context.WithTimeout(ctx, d.limit+derivingGrace)
	defer cancel()
	failure := w.fillByQuery(bounded, d)
	if w.conn.IsClosed() {
		return failure
	}
	end := "DROP FUNCTION pg_temp.millrace_query, pg_temp.millrace_derive, pg_temp.millrace_checksum; SET LOCAL statement_timeout = 0"
	if failure != nil {
		end = "ROLLBACK TO derive"
	}
	// No rollback restores advisory locks or prepared statements, and a statement of the query's making would run with our rights.
	_, err := w.conn.Exec(ctx, fmt.Sprintf("%s; RELEASE derive; SELECT pg_catalog.pg_advisory_unlock_all(); SELECT pg_catalog.pg_advisory_lock_shared(%d)",
		end, w.workLock(0)))
	if clear(w.prepared); err == nil {
		err = w.conn.DeallocateAll(ctx)
	}
	if err != nil {
		session.Close(w.conn)
		return err
	}
	if session.State(failure) != "" {
		return rejectf("its query failed on the target: %w", failure)
	}
	return failure
}

// requireOrder guards a table that the user has made, since the result and its checksum both go by position.
func (w *writer) requireOrder(ctx context.Context, table *lcr.Table) error {
	var names []string
	err := w.conn.QueryRow(ctx, `SELECT ARRAY(SELECT attname::text FROM pg_catalog.pg_attribute
		WHERE attrelid = $1::text::pg_catalog.regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum)`, session.Table(table.Name)).Scan(&names)
	if err == nil && !slices.EqualFunc(names, table.Columns, func(name string, column lcr.Column) bool { return name == column.Name }) {
		return rejectf("the target's table has further columns, or another order of them")
	}
	return err
}

func (w *writer) fillByQuery(ctx context.Context, d derivation) error {
	if err := w.requireOrder(ctx, d.table); err != nil {
		return err
	}
	preparations, err := w.confinement(ctx, d)
	if err != nil {
		return err
	}
	var names, values []string
	for _, setting := range d.query.Settings {
		if slices.ContainsFunc(ctas.Settings, func(name string) bool { return strings.EqualFold(name, setting.Name) }) {
			names, values = append(names, setting.Name), append(values, setting.Value)
		}
	}
	_, err = w.conn.Exec(ctx, fmt.Sprintf("%s%s; SET LOCAL statement_timeout = %d",
		derivingFunctions, ctas.ChecksumFunction("pg_temp.millrace_checksum"), min(d.limit.Milliseconds(), math.MaxInt32)))
	if err != nil {
		return err
	}
	// From here on no prepared statement can be trusted.
	name := session.Table(d.table.Name)
	_, err = w.conn.Exec(ctx, "INSERT INTO "+name+" SELECT * FROM pg_temp.millrace_derive(NULL::"+name+", $1, $2, $3, $4)",
		pgx.QueryExecModeExec, preparations, d.text, names, values)
	if err != nil {
		return err
	}
	var rows int64
	var checksum string
	switch err := w.conn.QueryRow(ctx, "SELECT * FROM pg_temp.millrace_checksum($1::pg_catalog.regclass)", pgx.QueryExecModeExec, name).Scan(&rows, &checksum); {
	case err != nil:
		return err
	case rows != d.query.Rows:
		return rejectf("its query gives %d rows on the target, and gave %d on the source", rows, d.query.Rows)
	case checksum != d.query.Checksum:
		return rejectf("its query gives other values on the target than it gave on the source")
	}
	return nil
}
