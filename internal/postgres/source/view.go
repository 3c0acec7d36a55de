package source

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"sync"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/offsets"
	"github.com/millrace-db/millrace/internal/postgres/ddl"
	"github.com/millrace-db/millrace/internal/postgres/publish"
	"github.com/millrace-db/millrace/internal/postgres/session"
	"github.com/millrace-db/millrace/internal/snapshot"
)

// size is how large a table is. Its bytes include the values stored out of line.
type size struct{ pages, bytes, rows int64 }

// view is a transaction that keeps a temporary slot's snapshot alive for the readers.
type view struct {
	source   *Source
	conn     *pgx.Conn
	tx       pgx.Tx
	lsn      offsets.LSN
	snapshot string
	tables   []lcr.Table
	sizes    map[lcr.TableID]size
}

func (t *turn) Freeze(ctx context.Context, tables []lcr.TableID) (snapshot.View, error) {
	conn, err := t.connect(ctx)
	if err != nil {
		return nil, err
	}
	v := &view{source: t.Source, conn: conn, sizes: map[lcr.TableID]size{}}
	reporting, stop := context.WithCancel(ctx)
	var reporter sync.WaitGroup
	reporter.Go(func() { t.reportOpenWriters(reporting) })
	v.tx, err = v.open(ctx)
	stop()
	reporter.Wait()
	if err == nil {
		err = v.describe(ctx, v.tx, tables)
	}
	if err != nil {
		v.Close()
		return nil, err
	}
	return v, nil
}

// open takes over the snapshot of a new slot, which shows exactly what committed
// below the slot's consistent point. The slot goes at once, so it holds no log back.
func (v *view) open(ctx context.Context) (pgx.Tx, error) {
	walsender, err := v.source.connectRaw(ctx, nil, replication)
	if err != nil {
		return nil, err
	}
	defer session.Close(walsender)
	slot, err := pglogrepl.CreateReplicationSlot(ctx, walsender, "millrace_load_"+strings.ToLower(rand.Text()), "pgoutput",
		pglogrepl.CreateReplicationSlotOptions{Temporary: true, Mode: pglogrepl.LogicalReplication, SnapshotAction: "EXPORT_SNAPSHOT"})
	if err != nil {
		return nil, fmt.Errorf("create a temporary slot for the load: %w", err)
	}
	if v.lsn, err = offsets.ParseLSN(slot.ConsistentPoint); err != nil {
		return nil, err
	}
	tx, err := v.conn.BeginTx(ctx, session.OneSnapshot)
	if err != nil {
		return nil, err
	}
	if _, err := tx.Exec(ctx, "SET TRANSACTION SNAPSHOT "+session.Literal(slot.SnapshotName)); err != nil {
		return nil, lostSnapshot(err)
	}
	return tx, tx.QueryRow(ctx, "SELECT pg_export_snapshot()").Scan(&v.snapshot)
}

// lostSnapshot hides the SQLSTATE of a failed import, which would pass for a mistake that needs a person.
func lostSnapshot(err error) error {
	return fmt.Errorf("the connection that held the load's snapshot was lost: %s", err.Error())
}

func (v *view) describe(ctx context.Context, tx pgx.Tx, tables []lcr.TableID) error {
	// Rolling back to a savepoint frees the locks that describing takes.
	described, err := tx.Begin(ctx)
	if err != nil {
		return err
	}
	if v.tables, err = ddl.Describe(ctx, described, tables); err != nil {
		return err
	}
	sizes, _ := described.Query(ctx, `
		SELECT oid::bigint, coalesce(pg_relation_size(oid), 0) / current_setting('block_size')::int,
			coalesce(pg_relation_size(oid), 0) + coalesce(pg_relation_size(nullif(reltoastrelid, 0)), 0), greatest(reltuples, pg_stat_get_live_tuples(oid))::bigint
		FROM pg_class WHERE oid = ANY ($1::bigint[]::oid[])`, tables)
	var id lcr.TableID
	var s size
	if _, err := pgx.ForEachRow(sizes, []any{&id, &s.pages, &s.bytes, &s.rows}, func() error { v.sizes[id] = s; return nil }); err != nil {
		return err
	}
	return described.Rollback(ctx)
}

func (v *view) LSN() offsets.LSN { return v.lsn }

func (v *view) Tables() []lcr.Table { return v.tables }

func (v *view) Rows(table *lcr.Table) int64 { return v.sizes[table.ID].rows }

func (v *view) Close() { session.Close(v.conn) }

func (v *view) Parts(table *lcr.Table) (parts []snapshot.Part) {
	s := v.sizes[table.ID]
	pageBytes := max(s.bytes/max(s.pages, 1), 1)
	step := session.PagesPerPart(s.pages, s.bytes)
	for from := int64(0); ; from += step {
		to := min(from+step, s.pages)
		if parts = append(parts, snapshot.Part{Table: table, From: from, To: to, Bytes: (to - from) * pageBytes, Last: to == s.pages}); to == s.pages {
			return parts
		}
	}
}

// Export holds a snapshot open while work runs, for a tool that copies the tables itself.
func (s *Source) Export(ctx context.Context, work func(name string, lsn offsets.LSN) error) error {
	return s.With(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		if err := s.Publisher.Prepare(ctx, conn); err != nil {
			return err
		}
		frozen, err := (&turn{Source: s, conn: conn}).Freeze(ctx, nil)
		if err != nil {
			return err
		}
		defer frozen.Close()
		if err := publish.AwaitStandbys(ctx, conn, frozen.LSN()); err != nil {
			return err
		}
		return work(frozen.(*view).snapshot, frozen.LSN())
	})
}
