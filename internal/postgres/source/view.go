package source

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"sync"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/offsets"
	"github.com/millrace-db/millrace/internal/postgres/ddl"
	"github.com/millrace-db/millrace/internal/postgres/session"
	"github.com/millrace-db/millrace/internal/snapshot"
)

// partPages is 32 MB: a part holds its table's lock for a fraction of a second.
const partPages = 4096

var snapshotTransaction = pgx.TxOptions{IsoLevel: pgx.RepeatableRead, AccessMode: pgx.ReadOnly}

// view is a transaction that keeps a temporary slot's snapshot alive for the readers.
type view struct {
	source   *Source
	conn     *pgx.Conn
	tx       pgx.Tx
	lsn      offsets.LSN
	snapshot string
	tables   []lcr.Table
	pages    map[lcr.TableID]int64
}

func (t *turn) Freeze(ctx context.Context, tables []lcr.TableID) (snapshot.View, error) {
	conn, err := t.connect(ctx)
	if err != nil {
		return nil, err
	}
	v := &view{source: t.Source, conn: conn, pages: map[lcr.TableID]int64{}}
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
	config, err := session.Config(v.source.URL, replication)
	if err != nil {
		return nil, err
	}
	walsender, err := pgconn.ConnectConfig(ctx, &config.Config)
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
	tx, err := v.conn.BeginTx(ctx, snapshotTransaction)
	if err != nil {
		return nil, err
	}
	if _, err := tx.Exec(ctx, "SET TRANSACTION SNAPSHOT "+session.Literal(slot.SnapshotName)); err != nil {
		return nil, err
	}
	return tx, tx.QueryRow(ctx, "SELECT pg_export_snapshot()").Scan(&v.snapshot)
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
	rows, _ := described.Query(ctx, `SELECT id, coalesce(pg_relation_size(id::oid), 0) / current_setting('block_size')::int
		FROM unnest($1::bigint[]) id`, tables)
	var id lcr.TableID
	var pages int64
	if _, err := pgx.ForEachRow(rows, []any{&id, &pages}, func() error { v.pages[id] = pages; return nil }); err != nil {
		return err
	}
	return described.Rollback(ctx)
}

func (v *view) LSN() offsets.LSN { return v.lsn }

func (v *view) Tables() []lcr.Table { return v.tables }

func (v *view) Close() { session.Close(v.conn) }

func (v *view) Parts(table *lcr.Table) (parts []snapshot.Part) {
	pages := v.pages[table.ID]
	for from := int64(0); ; from += partPages {
		const usualPage = 8192
		to := min(from+partPages, pages)
		if parts = append(parts, snapshot.Part{Table: table, From: from, To: to, Bytes: (to - from) * usualPage, Last: to == pages}); to == pages {
			return parts
		}
	}
}
