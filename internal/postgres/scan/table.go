package scan

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"math/big"
	"strconv"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/millrace-db/millrace/internal/compare"
	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/postgres/session"
)

const chunkBytes = 256 << 10

var (
	//go:embed table.sql
	tableQuery string
	//go:embed versions.sql
	versionsQuery string
)

// Column is a column as the snapshot has it.
type Column struct {
	lcr.Column
	Base string // the built-in type under its domains, if that is a base type
}

var _ compare.Summer = (*Table)(nil)

// Table is a compare.Summer.
type Table struct {
	ID      lcr.TableID
	Columns []Column

	snapshot    *Snapshot
	name        lcr.Name
	dialect     string
	pages, step int64
}

// Open returns compare.ErrChanged if the snapshot has no such table.
func (s *Snapshot) Open(ctx context.Context, name lcr.Name) (*Table, error) {
	t := &Table{snapshot: s, name: name}
	var size int64
	err := s.Within(ctx, func(conn *pgx.Conn) error {
		return conn.QueryRow(ctx, tableQuery, name.Schema, name.Table).Scan(&t.ID, &t.pages, &size, &t.dialect, &t.Columns)
	})
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, compare.ErrChanged
	}
	t.step = session.PagesPerPart(t.pages, size)
	return t, err
}

// Parts implements compare.Relation.
func (t *Table) Parts() int { return int(max((t.pages+t.step-1)/t.step, 1)) }

// rowsOf is the FROM and WHERE of a part.
func (t *Table) rowsOf(part int) string {
	from := int64(part) * t.step
	return "FROM ONLY " + session.Table(t.name) + " t WHERE " + session.InPages(from, from+t.step, part == t.Parts()-1)
}

// Lock takes the table in a transaction of its snapshot, or returns compare.ErrChanged.
func (t *Table) Lock(ctx context.Context, conn *pgx.Conn, mode string) error {
	tag, err := conn.Exec(ctx, session.LockAsSeen(t.name, t.ID, mode))
	if state := session.State(err); state == pgerrcode.UndefinedTable || state == pgerrcode.InvalidSchemaName || err == nil && tag.RowsAffected() != 1 {
		return compare.ErrChanged
	}
	return err
}

func (t *Table) locked(ctx context.Context, work func(*pgx.Conn) error) error {
	return t.snapshot.Within(ctx, func(conn *pgx.Conn) error {
		if err := t.Lock(ctx, conn, "ACCESS SHARE"); err != nil {
			return err
		}
		// The planner would otherwise read a whole table for a part that it takes to be most of it, and sort to group.
		if _, err := conn.Exec(ctx, "SET LOCAL enable_seqscan = off; SET LOCAL enable_sort = off"); err != nil {
			return err
		}
		return work(conn)
	})
}

// Sum implements compare.Summer.
func (t *Table) Sum(ctx context.Context, part int, digest compare.Digest) ([]compare.Sum, error) {
	query := fmt.Sprintf("SELECT 0, count(*), coalesce(sum(%s), 0)::text %s", t.rowHash(digest), t.rowsOf(part))
	if digest.Buckets > 1 { // OFFSET keeps the hash from being computed twice.
		query = fmt.Sprintf("SELECT %s, count(*), sum(hash)::text FROM (SELECT %s AS hash %s OFFSET 0) hashes GROUP BY 1",
			bucketOf("hash", digest), t.rowHash(digest), t.rowsOf(part))
	}
	sums := make([]compare.Sum, digest.Buckets)
	return sums, t.locked(ctx, func(conn *pgx.Conn) error {
		var bucket, count int64
		var total string
		rows, _ := conn.Query(ctx, query, pgx.QueryExecModeExec)
		_, err := pgx.ForEachRow(rows, []any{&bucket, &count, &total}, func() error {
			wide, _ := new(big.Int).SetString(total, 10)
			sums[bucket] = compare.Sum{Rows: count, Hash: wide.And(wide, lowBits).Uint64()}
			return nil
		})
		return err
	})
}

var lowBits = new(big.Int).SetUint64(1<<64 - 1)

func bucketOf(hash string, digest compare.Digest) string {
	return fmt.Sprintf("(%s & %d)", hash, digest.Buckets-1)
}

// Read implements compare.Relation.
func (t *Table) Read(ctx context.Context, part int, reading compare.Reading, take func(rows []byte) error) error {
	var values []string
	if reading.Places {
		values = append(values, "t.ctid")
	}
	for _, name := range reading.Columns {
		values = append(values, session.Identifier("t", name))
	}
	query := "SELECT " + strings.Join(values, ", ") + " " + t.rowsOf(part)
	if digest := reading.Within; digest != nil {
		var list []string
		for _, bucket := range reading.Buckets {
			list = append(list, strconv.Itoa(bucket))
		}
		query += fmt.Sprintf(" AND %s = ANY ('{%s}'::bigint[])", bucketOf(t.rowHash(*digest), *digest), strings.Join(list, ","))
	}
	return t.locked(ctx, func(conn *pgx.Conn) error {
		out := &chunker{take: take}
		if _, err := conn.PgConn().CopyTo(ctx, out, "COPY ("+query+") TO STDOUT"); err != nil {
			return err
		}
		return take(out.rows)
	})
}

// chunker gathers the rows of a COPY, each of which is written whole.
type chunker struct {
	rows []byte
	take func([]byte) error
}

func (c *chunker) Write(row []byte) (n int, err error) {
	if c.rows = append(c.rows, row...); len(c.rows) >= chunkBytes {
		err = c.take(c.rows)
		c.rows = c.rows[:0]
	}
	return len(row), err
}

// Changed implements compare.Relation.
func (t *Table) Changed(ctx context.Context) (bool, error) {
	var then, now string
	err := t.snapshot.Within(ctx, func(conn *pgx.Conn) error { return conn.QueryRow(ctx, versionsQuery, t.ID).Scan(&then) })
	if err == nil {
		err = t.snapshot.With(ctx, func(conn *pgx.Conn) error { return conn.QueryRow(ctx, versionsQuery, t.ID).Scan(&now) })
	}
	return then != now, err
}
