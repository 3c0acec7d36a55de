package publish

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/postgres/session"
	"github.com/millrace-db/millrace/internal/retry"
)

const (
	// A statement keeps a lock on each sequence that it reads.
	sequencesPerStatement = 50
	// A sequence that a migration has locked is left for the next Sync.
	sequenceLockTimeout = "10ms"
)

// sequence is what the catalog says of a sequence.
type sequence struct {
	ID       int64
	Name     lcr.Name
	Table    lcr.TableID
	Column   int32
	Used     bool // by a published table, or by one above it
	Readable bool
}

const sequencesQuery = `
WITH published AS (SELECT unnest($1::bigint[])::oid AS id),
tables AS (SELECT id FROM published UNION SELECT pg_partition_ancestors(id) FROM published),
drawn AS (
	SELECT refobjid FROM tables JOIN pg_attrdef a ON adrelid = id
	JOIN pg_depend ON (classid, objid, refclassid) = (a.tableoid, a.oid, 'pg_class'::regclass))
SELECT c.oid::bigint, json_build_object('schema', n.nspname, 'table', c.relname),
	coalesce(d.refobjid::bigint, 0), coalesce(d.refobjsubid, 0),
	coalesce(d.refobjid IN (TABLE tables), false) OR c.oid IN (TABLE drawn),
	coalesce(has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT'), false)
FROM pg_sequence JOIN pg_class c ON c.oid = seqrelid JOIN pg_namespace n ON n.oid = c.relnamespace
LEFT JOIN pg_depend d ON (d.classid, d.objid, d.refclassid) = (c.tableoid, c.oid, c.tableoid) AND d.deptype IN ('a', 'i')
WHERE c.relpersistence <> 't' AND n.nspname <> 'millrace'
ORDER BY n.nspname, c.relname`

func readSequences(ctx context.Context, conn *pgx.Conn, published []lcr.TableID) ([]sequence, error) {
	rows, _ := conn.Query(ctx, sequencesQuery, published)
	sequences, err := pgx.CollectRows(rows, pgx.RowToStructByPos[sequence])
	if err != nil {
		return nil, fmt.Errorf("list the sequences: %w", err)
	}
	return sequences, nil
}

// follows includes every sequence that nothing owns, since any function may draw on it.
func (p Publisher) follows(s sequence) bool {
	return s.Readable && (s.Used || s.Table == 0 || p.Wants(lcr.Listing{Name: s.Name}))
}

// followSequences records the values that have changed, and writes nothing if none has.
func (p Publisher) followSequences(ctx context.Context, conn *pgx.Conn) error {
	moved, err := p.movedSequences(ctx, conn)
	if err == nil && len(moved) > 0 {
		// They are read again under the lock, or a slower process could put an earlier value over a later one.
		err = holding(ctx, conn, p.lockKey(sequencesLock), func() error { return p.recordSequences(ctx, conn, moved) })
	}
	if err != nil {
		return fmt.Errorf("record the sequences' values: %w", err)
	}
	return nil
}

func (p Publisher) movedSequences(ctx context.Context, conn *pgx.Conn) ([]sequence, error) {
	var published []lcr.TableID
	var recorded map[int64]lcr.Sequence
	err := conn.QueryRow(ctx, `SELECT ARRAY(SELECT table_id FROM millrace.published WHERE pipeline = $1 AND site = $2 AND NOT removed),
		(SELECT json_object_agg(sequence_id, state) FROM millrace.sequences WHERE pipeline = $1 AND site = $2)`,
		p.Pipeline, p.Site).Scan(&published, &recorded)
	if err != nil {
		return nil, err
	}
	sequences, err := readSequences(ctx, conn, published)
	if err != nil {
		return nil, err
	}
	sequences = slices.DeleteFunc(sequences, func(s sequence) bool { return !p.follows(s) })
	values, err := readValues(ctx, conn, sequences)
	return slices.DeleteFunc(sequences, func(s sequence) bool {
		value, read := values[s.ID]
		return !read || recorded[s.ID] == value
	}), err
}

// The revision is the log's position. Rows of dropped sequences go along the way.
const recordSequencesStatement = `
WITH dropped AS (
	DELETE FROM millrace.sequences WHERE pipeline = $1 AND site = $2 AND NOT EXISTS (SELECT FROM pg_sequence WHERE seqrelid = sequence_id::oid))
INSERT INTO millrace.sequences AS s
SELECT $1, $2, (state ->> 'id')::bigint, state - 'revision', pg_current_wal_insert_lsn() - '0/0' FROM jsonb_array_elements($3) state
ON CONFLICT (sequence_id, pipeline, site) DO UPDATE SET state = excluded.state, revision = greatest(excluded.revision, s.revision + 1)
WHERE s.state <> excluded.state`

func (p Publisher) recordSequences(ctx context.Context, conn *pgx.Conn, sequences []sequence) error {
	values, err := readValues(ctx, conn, sequences)
	if err != nil || len(values) == 0 {
		return err
	}
	return withBooks(ctx, conn, func() error {
		_, err := conn.Exec(ctx, recordSequencesStatement, p.Pipeline, p.Site, slices.Collect(maps.Values(values)))
		return err
	})
}

// readValues leaves out any sequence that is locked, or has been dropped or renamed meanwhile.
func readValues(ctx context.Context, conn *pgx.Conn, sequences []sequence) (map[int64]lcr.Sequence, error) {
	values := make(map[int64]lcr.Sequence, len(sequences))
	for pending := slices.Collect(slices.Chunk(sequences, sequencesPerStatement)); len(pending) > 0; pending = pending[1:] {
		group := pending[0]
		switch err := asBusy(readTogether(ctx, conn, group, values), pgerrcode.InsufficientPrivilege, pgerrcode.UndefinedColumn); {
		case errors.Is(err, errBusy) && len(group) > 1:
			pending = slices.AppendSeq(pending, slices.Chunk(group, 1))
		case err != nil && !errors.Is(err, errBusy):
			return nil, err
		}
	}
	return values, nil
}

// readTogether selects from each sequence, since pg_sequences hides the value of one that was restarted.
func readTogether(ctx context.Context, conn *pgx.Conn, group []sequence, values map[int64]lcr.Sequence) error {
	selects := make([]string, len(group))
	for i, s := range group {
		selects[i] = fmt.Sprintf("SELECT %d, tableoid, last_value, is_called FROM %s", i, session.Table(s.Name))
	}
	results, err := conn.PgConn().Exec(ctx, script(setLockTimeout(sequenceLockTimeout), strings.Join(selects, " UNION ALL "))).ReadAll()
	if err != nil {
		return err
	}
	for _, row := range results[1].Rows {
		place, placeErr := strconv.Atoi(string(row[0]))
		last, lastErr := strconv.ParseInt(string(row[2]), 10, 64)
		if err := errors.Join(placeErr, lastErr); err != nil {
			return err
		}
		if s := group[place]; string(row[1]) == strconv.FormatInt(s.ID, 10) {
			values[s.ID] = lcr.Sequence{ID: s.ID, Name: s.Name, Table: s.Table, Column: s.Column, Last: last, Called: string(row[3]) == "t"}
		}
	}
	return nil
}

// restateSequences puts every value in the log again, for a reader that starts here.
func (p Publisher) restateSequences(ctx context.Context, conn *pgx.Conn) error {
	return withBooks(ctx, conn, func() error { return execute(ctx, conn, p.restateStatement()) })
}

func (p Publisher) restateStatement() string {
	return "UPDATE millrace.sequences SET revision = revision WHERE " + p.ownRows()
}

// Sequences returns the values that are on record in the connection's snapshot. The log has every later one.
func (p Publisher) Sequences(ctx context.Context, conn *pgx.Conn) ([]lcr.Sequence, error) {
	rows, _ := conn.Query(ctx, `SELECT state || jsonb_build_object('revision', revision) FROM millrace.sequences
		WHERE pipeline = $1 AND site = $2 ORDER BY sequence_id`, p.Pipeline, p.Site)
	sequences, err := pgx.CollectRows(rows, pgx.RowTo[lcr.Sequence])
	if err != nil {
		return nil, fmt.Errorf("read millrace.sequences: %w", err)
	}
	return sequences, nil
}

func sequenceFromRow(row map[string]string) (value lcr.Sequence, err error) {
	if err = json.Unmarshal([]byte(row["state"]), &value); err == nil {
		value.Revision, err = strconv.ParseInt(row["revision"], 10, 64)
	}
	if err != nil {
		return value, retry.Stopf("the row of millrace.sequences for sequence %s is malformed: %w", row["sequence_id"], err)
	}
	return value, nil
}
