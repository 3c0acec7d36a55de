package target

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/millrace-db/millrace/internal/apply"
	"github.com/millrace-db/millrace/internal/offsets"
	"github.com/millrace-db/millrace/internal/postgres/session"
	"github.com/millrace-db/millrace/internal/retry"
)

// stateFormat versions the two tables below, and the JSON in them.
const stateFormat = 1

// stateTable is a table of schema millrace with a column "route".
type stateTable struct{ name, columns string }

// stateTables are made together, in this order, and dropped together.
var stateTables = slices.Concat([]stateTable{
	{"checkpoints", `
	route        text PRIMARY KEY, -- <pipeline>.<source site>
	format       int NOT NULL,
	error        text,             -- why the route has stopped
	position     text,             -- the streaming tables hold every transaction that committed below this LSN
	last_lsn     text,             -- the last of those transactions
	last_xid     bigint,
	last_time    bigint,
	trail_topic  text,
	trail_offset bigint,
	as_of        timestamptz,
	source       text,
	selection    text,
	listed_at    text`},
	{"tables", `
	route        text,
	table_id     bigint,
	schema_name  text NOT NULL,
	table_name   text NOT NULL,
	state        text NOT NULL,
	listing      jsonb NOT NULL,
	loaded_at    text NOT NULL,
	loaded_rows  bigint NOT NULL,
	changes_from text NOT NULL,
	trail_topic  text NOT NULL,
	trail_offset bigint NOT NULL,
	relation     regclass,         -- a dump keeps this right, unlike an OID
	created      boolean NOT NULL DEFAULT false,
	filled       boolean NOT NULL DEFAULT false,
	definition   jsonb,
	PRIMARY KEY (route, table_id)`},
}, queueTables, furnishTables)

func createState() (statements string) {
	for _, table := range stateTables {
		statements += fmt.Sprintf("CREATE TABLE IF NOT EXISTS millrace.%s (%s\n);", table.name, table.columns)
	}
	return statements
}

// lockCatalog makes routes take turns at creating things, for one transaction.
var lockCatalog = fmt.Sprintf("SELECT pg_advisory_xact_lock(%d)", session.LockKey("catalog"))

func (t *Target) register(ctx context.Context, conn *pgx.Conn) error {
	return pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
		const found = "SELECT to_regnamespace('millrace') IS NOT NULL, to_regclass('millrace.tables') IS NOT NULL"
		var hasSchema, hasTables bool
		if err := tx.QueryRow(ctx, found).Scan(&hasSchema, &hasTables); err != nil {
			return err
		}
		if !hasTables {
			// Even IF NOT EXISTS needs the right to create.
			statements := lockCatalog + ";" + createState()
			if !hasSchema {
				statements = lockCatalog + "; CREATE SCHEMA IF NOT EXISTS millrace;" + createState()
			}
			if _, err := tx.Exec(ctx, statements); err != nil {
				return fmt.Errorf("create Millrace's tables on site %s: %w", t.Site, err)
			}
		}
		_, err := tx.Exec(ctx, "INSERT INTO millrace.checkpoints (route, format) VALUES ($1, $2) ON CONFLICT (route) DO UPDATE SET error = NULL",
			t.route(), stateFormat)
		return err
	})
}

// Status is what a target says of a route.
type Status struct {
	apply.State
	Stopped string // why the route has stopped, if it has
	Running bool   // a process holds the route
}

// storedLSN scans an LSN from its text.
type storedLSN struct{ *offsets.LSN }

func (s storedLSN) Scan(text any) (err error) {
	*s.LSN, err = offsets.ParseLSN(fmt.Sprint(text))
	return err
}

// readState takes definitions only if asked, since they are large.
func (t *Target) readState(ctx context.Context, conn *pgx.Conn, definitions bool) (state apply.State, err error) {
	var p apply.Progress
	var format int
	err = conn.QueryRow(ctx, `
		SELECT format, position, last_lsn, last_xid, last_time, trail_topic, trail_offset, as_of, source, selection, listed_at
		FROM millrace.checkpoints WHERE route = $1 AND position IS NOT NULL`, t.route()).Scan(
		&format, storedLSN{&p.At.Commit}, storedLSN{&p.Last.LSN}, &p.Last.XID, &p.Last.Time, &p.Hint.Topic, &p.Hint.Offset,
		&p.AsOf, &p.Source, &p.Selection, storedLSN{&p.ListedAt})
	if errors.Is(err, pgx.ErrNoRows) {
		return state, nil
	}
	if err != nil {
		return state, err
	}
	if format > stateFormat {
		return state, retry.Stopf("a newer Millrace wrote the route's state on site %s (format %d): upgrade this program", t.Site, format)
	}
	state.Progress = &p
	rows, _ := conn.Query(ctx, `
		SELECT listing, state, loaded_at, loaded_rows, changes_from, trail_topic, trail_offset, created, CASE WHEN $2 THEN definition END,
			relation IS NOT NULL AND NOT EXISTS (SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
				WHERE c.oid = relation AND (n.nspname::text, c.relname::text) = (definition #>> '{name,schema}', definition #>> '{name,table}'))
		FROM millrace.tables WHERE route = $1 ORDER BY schema_name, table_name`, t.route(), definitions)
	state.Tables, err = pgx.CollectRows(rows, func(row pgx.CollectableRow) (*apply.Table, error) {
		table := new(apply.Table)
		return table, row.Scan(&table.Listing, &table.Phase, storedLSN{&table.LoadedAt}, &table.Rows, storedLSN{&table.From},
			&table.Hint.Topic, &table.Hint.Offset, &table.Created, &table.Definition, &table.Missing)
	})
	return state, err
}

func (w *writer) State(ctx context.Context) (apply.State, error) {
	return w.readState(ctx, w.conn, true)
}

// ReadStatus reads the route's state in one snapshot, on a connection from Connect. It is empty before apply has run.
func (t *Target) ReadStatus(ctx context.Context, conn *pgx.Conn) (status Status, err error) {
	err = pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{IsoLevel: pgx.RepeatableRead, AccessMode: pgx.ReadOnly}, func(tx pgx.Tx) error {
		var installed bool
		if err := tx.QueryRow(ctx, "SELECT to_regclass('millrace.tables') IS NOT NULL").Scan(&installed); err != nil || !installed {
			return err
		}
		err := tx.QueryRow(ctx, "SELECT EXISTS (SELECT "+holders+"), coalesce((SELECT error FROM millrace.checkpoints WHERE route = $2), '')",
			t.routeLock(), t.route()).Scan(&status.Running, &status.Stopped)
		if err == nil {
			status.State, err = t.readState(ctx, conn, false)
		}
		return err
	})
	return status, err
}

const saveTables = `
	INSERT INTO millrace.tables
	SELECT $1, (t.listing ->> 'id')::bigint, t.listing #>> '{name,schema}', t.listing #>> '{name,table}',
		state, listing, loaded_at, loaded_rows, changes_from, topic, "offset"
	FROM jsonb_to_recordset($2) t(state text, listing jsonb, loaded_at text, loaded_rows bigint, changes_from text, topic text, "offset" bigint)
	ON CONFLICT (route, table_id) DO UPDATE SET
		(schema_name, table_name, state, listing, loaded_at, loaded_rows, changes_from, trail_topic, trail_offset) =
		(excluded.schema_name, excluded.table_name, excluded.state, excluded.listing, excluded.loaded_at, excluded.loaded_rows,
		 excluded.changes_from, excluded.trail_topic, excluded.trail_offset)`

func (w *writer) Save(ctx context.Context, tables ...*apply.Table) error {
	if len(tables) == 0 {
		return nil
	}
	records := make([]map[string]any, len(tables))
	for i, t := range tables {
		records[i] = map[string]any{
			"state": t.Phase, "listing": t.Listing, "loaded_at": t.LoadedAt.String(), "loaded_rows": t.Rows,
			"changes_from": t.From.String(), "topic": t.Hint.Topic, "offset": t.Hint.Offset,
		}
	}
	encoded, err := json.Marshal(records)
	if err != nil {
		return err
	}
	return w.exec(ctx, saveTables, w.route(), encoded)
}

const saveProgress = `
	UPDATE millrace.checkpoints SET (position, last_lsn, last_xid, last_time, trail_topic, trail_offset, as_of, source, selection, listed_at) =
		($2, $3, $4, $5, $6, $7, $8, $9, $10, $11)
	WHERE route = $1`

func (w *writer) Commit(ctx context.Context, p *apply.Progress, durable bool) error {
	var batch pgx.Batch
	if !w.inTransaction() {
		batch.Queue("BEGIN")
	}
	if p != nil {
		// Dividing by the row count makes a missing checkpoint fail the commit, in the same round trip.
		batch.Queue("WITH saved AS ("+saveProgress+" RETURNING 1) SELECT 1 / count(*) FROM saved",
			w.route(), p.At.Commit.String(), p.Last.LSN.String(), p.Last.XID, p.Last.Time, p.Hint.Topic, p.Hint.Offset,
			p.AsOf.Truncate(time.Microsecond), p.Source, p.Selection, p.ListedAt.String())
	}
	if durable {
		batch.Queue("SET LOCAL synchronous_commit = on")
	}
	batch.Queue("COMMIT")
	w.tx = nil
	err := w.conn.SendBatch(ctx, &batch).Close()
	if session.State(err) == divisionByZero {
		return retry.Stopf("the route's row in millrace.checkpoints on site %s was deleted: restore it, or run `millrace teardown --yes`", w.Site)
	}
	return err
}

const divisionByZero = "22012"

// printable makes any bytes fit a text column.
func printable(text string) string {
	return strings.ToValidUTF8(strings.ReplaceAll(text, "\x00", ""), "?")
}
