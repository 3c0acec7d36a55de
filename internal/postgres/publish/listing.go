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
		INSERT INTO millrace.published VALUES ($1, $2, $3, $4, $5, $6, pg_current_wal_insert_lsn(), $7, false, $8, $9)
		ON CONFLICT (table_id, pipeline, site) DO UPDATE SET
			(schema_name, table_name, parents, since, reason, removed, wants_full, shape) =
			($4, $5, $6, excluded.since, $7, false, $8, $9)`
	refreshStatement = `UPDATE millrace.published SET wants_full = $4, shape = $5
		WHERE pipeline = $1 AND site = $2 AND table_id = $3`
	removeStatement = `UPDATE millrace.published SET removed = true, since = pg_current_wal_insert_lsn(), reason = $4, shape = '{}'
		WHERE pipeline = $1 AND site = $2 AND table_id = $3`
)

func (p Publisher) writeListings(ctx context.Context, conn *pgx.Conn, changes []change) error {
	var batch pgx.Batch
	for _, c := range changes {
		switch t := c.table; c.listing {
		case raiseListing:
			parents := append([]lcr.Name{}, t.Parents...) // A nil slice would be NULL.
			batch.Queue(raiseStatement, p.Pipeline, p.Site, t.ID, t.Name.Schema, t.Name.Table, parents, c.reason, c.wantsFull, t.Shape)
		case refreshListing:
			batch.Queue(refreshStatement, p.Pipeline, p.Site, t.ID, c.wantsFull, t.Shape)
		case removeListing:
			batch.Queue(removeStatement, p.Pipeline, p.Site, t.ID, c.reason)
		}
	}
	return conn.SendBatch(ctx, &batch).Close()
}

// ListingFromRow decodes a new row of the listings table, as text by column name.
// mine is false for another pipeline's row. A row may repeat the listing before it.
func (p Publisher) ListingFromRow(row map[string]string) (listing lcr.Listing, mine bool, err error) {
	if row["pipeline"] != p.Pipeline || row["site"] != p.Site {
		return lcr.Listing{}, false, nil
	}
	listing = lcr.Listing{Name: lcr.Name{Schema: row["schema_name"], Table: row["table_name"]}, Reason: row["reason"]}
	id, idErr := strconv.ParseInt(row["table_id"], 10, 64)
	since, sinceErr := offsets.ParseLSN(row["since"])
	removed, removedErr := strconv.ParseBool(row["removed"])
	if err := errors.Join(idErr, sinceErr, removedErr, json.Unmarshal([]byte(row["parents"]), &listing.Parents)); err != nil {
		return lcr.Listing{}, true, retry.Stopf("the row of millrace.published for %s is malformed: %w", listing.Name, err)
	}
	if len(listing.Parents) == 0 {
		listing.Parents = nil
	}
	listing.ID, listing.Since, listing.Removed = lcr.TableID(id), since, removed
	return listing, true, nil
}

// Inventory returns the live listings and the LSN at which they hold: every change
// of a listing that they show committed below it, and every other at or above it.
// The LSN is not below the slot's confirmed position.
func (p Publisher) Inventory(ctx context.Context, conn *pgx.Conn) (at offsets.LSN, listings []lcr.Listing, err error) {
	err = p.exclusively(ctx, conn, func() error {
		slot, err := p.Slot(ctx, conn)
		if err != nil {
			return err
		}
		at = slot.Current // Listings are flushed before the lock is let go.
		rows, _ := conn.Query(ctx, `
			SELECT (SELECT json_object_agg(key, value) FROM jsonb_each_text(to_jsonb(l) - 'shape'))
			FROM millrace.published l WHERE pipeline = $1 AND site = $2 AND NOT removed
			ORDER BY schema_name, table_name`, p.Pipeline, p.Site)
		listings, err = pgx.CollectRows(rows, func(row pgx.CollectableRow) (lcr.Listing, error) {
			columns, err := pgx.RowTo[map[string]string](row)
			if err != nil {
				return lcr.Listing{}, err
			}
			listing, _, err := p.ListingFromRow(columns)
			return listing, err
		})
		return err
	})
	return at, listings, err
}

// listing is what a selection needs to know of the table.
func (t table) listing() lcr.Listing { return lcr.Listing{ID: t.ID, Name: t.Name, Parents: t.Parents} }
