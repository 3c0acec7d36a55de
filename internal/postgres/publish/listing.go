package publish

import (
	"context"
	"encoding/json"
	"errors"
	"strconv"

	"github.com/jackc/pgx/v5"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/offsets"
	"github.com/millrace-db/millrace/internal/retry"
)

// Since is the insert position, which lies above every commit that can be seen, flushed or not.
const (
	raiseStatement = `
		INSERT INTO millrace.published VALUES ($1, $2, $3, $4, $5, $6, pg_current_wal_insert_lsn(), $7, false, $8, $9, $10)
		ON CONFLICT (table_id, pipeline, site) DO UPDATE SET
			(schema_name, table_name, parents, since, reason, removed, wants_full, shape, tablespace) =
			($4, $5, $6, excluded.since, $7, false, $8, $9, $10)`
	refreshStatement = `UPDATE millrace.published SET wants_full = $4, shape = $5, tablespace = $6
		WHERE pipeline = $1 AND site = $2 AND table_id = $3`
	removeStatement = `UPDATE millrace.published SET removed = true, since = pg_current_wal_insert_lsn(), reason = $4, shape = '{}',
			tablespace = coalesce(nullif($5, ''), tablespace)
		WHERE pipeline = $1 AND site = $2 AND table_id = $3`
)

func (p Publisher) writeListings(ctx context.Context, conn *pgx.Conn, changes []change) error {
	var batch pgx.Batch
	for _, c := range changes {
		switch t := c.table; c.listing {
		case raiseListing:
			parents := append([]lcr.Name{}, t.Parents...) // A nil slice would be NULL.
			batch.Queue(raiseStatement, p.Pipeline, p.Site, t.ID, t.Name.Schema, t.Name.Table, parents, c.reason,
				c.wantsFull, t.Shape, t.Tablespace)
		case refreshListing:
			batch.Queue(refreshStatement, p.Pipeline, p.Site, t.ID, c.wantsFull, t.Shape, t.Tablespace)
		case removeListing:
			batch.Queue(removeStatement, p.Pipeline, p.Site, t.ID, c.reason, t.Tablespace)
		}
	}
	return conn.SendBatch(ctx, &batch).Close()
}

// NoticeFromRow decodes a new row of a bookkeeping table, as text by column name.
// mine is false for a row that says nothing to this pipeline. A notice may repeat the one before it.
func (p Publisher) NoticeFromRow(table string, row map[string]string) (notice lcr.Change, mine bool, err error) {
	if row["pipeline"] != p.Pipeline || row["site"] != p.Site {
		return notice, false, nil
	}
	switch table {
	case ListingsTable:
		notice, err = noticeOf(row, listingFromRow, lcr.NewRelist)
	case SequencesTable:
		notice, err = noticeOf(row, sequenceFromRow, lcr.NewAdvance)
	default:
		return notice, false, nil
	}
	return notice, true, err
}

func noticeOf[T any](row map[string]string, decode func(map[string]string) (T, error), wrap func(T) (lcr.Change, error)) (lcr.Change, error) {
	content, err := decode(row)
	if err != nil {
		return lcr.Change{}, err
	}
	return wrap(content)
}

func listingFromRow(row map[string]string) (lcr.Listing, error) {
	listing := lcr.Listing{
		Name: lcr.Name{Schema: row["schema_name"], Table: row["table_name"]}, Tablespace: row["tablespace"], Reason: row["reason"],
	}
	id, idErr := strconv.ParseInt(row["table_id"], 10, 64)
	since, sinceErr := offsets.ParseLSN(row["since"])
	removed, removedErr := strconv.ParseBool(row["removed"])
	if err := errors.Join(idErr, sinceErr, removedErr, json.Unmarshal([]byte(row["parents"]), &listing.Parents)); err != nil {
		return lcr.Listing{}, retry.Stopf("the row of millrace.published for %s is malformed: %w", listing.Name, err)
	}
	if len(listing.Parents) == 0 {
		listing.Parents = nil
	}
	listing.ID, listing.Since, listing.Removed = lcr.TableID(id), since, removed
	return listing, nil
}

// Inventory returns the live listings and the LSN at which they hold: every change
// of a listing that they show committed below it, and every other at or above it.
// The LSN is not below the slot's confirmed position, and the log above it has every sequence's value.
func (p Publisher) Inventory(ctx context.Context, conn *pgx.Conn) (at offsets.LSN, listings []lcr.Listing, err error) {
	err = p.exclusively(ctx, conn, func() error {
		slot, err := p.Slot(ctx, conn)
		if err != nil {
			return err
		}
		at = slot.Current // Listings are flushed before the lock is let go.
		listings, err = p.Listings(ctx, conn)
		if err != nil {
			return err
		}
		return p.restateSequences(ctx, conn)
	})
	return at, listings, err
}

// Listings returns the live listings in the connection's snapshot.
func (p Publisher) Listings(ctx context.Context, conn *pgx.Conn) ([]lcr.Listing, error) {
	rows, _ := conn.Query(ctx, `
		SELECT (SELECT json_object_agg(key, value) FROM jsonb_each_text(to_jsonb(l) - 'shape'))
		FROM millrace.published l WHERE pipeline = $1 AND site = $2 AND NOT removed
		ORDER BY schema_name, table_name`, p.Pipeline, p.Site)
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (lcr.Listing, error) {
		columns, err := pgx.RowTo[map[string]string](row)
		if err != nil {
			return lcr.Listing{}, err
		}
		return listingFromRow(columns)
	})
}

// listing is what a selection needs to know of the table.
func (t table) listing() lcr.Listing {
	return lcr.Listing{ID: t.ID, Name: t.Name, Parents: t.Parents, Tablespace: t.Tablespace}
}
