package publish

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/offsets"
)

// record is a listing with what Sync needs to tell whether it still holds.
type record struct {
	sighting
	WantsFull bool     `json:"wants_full"`
	Since     position `json:"since"`
	Reason    string   `json:"reason"`
	Removed   bool     `json:"removed"`
	Revised   position `json:"revised"`
	Past      lcr.Past `json:"past"`
}

// position is an LSN as a number.
type position uint64

func (p position) String() string { return offsets.LSN{Low: uint64(p)}.String() }

// entry is what the bookkeeping tables hold on one table.
type entry struct {
	Stored         *record        `json:"stored"`
	Announcements  []announcement `json:"announcements"` // oldest first
	Overrides      []override     `json:"overrides"`     // oldest first
	OthersWantFull bool           `json:"others_want_full"`

	// These follow from the above.
	Listed   *record // the live listing, as the announcements leave it
	Doubt    string  // why its Since must rise in spite of them
	Revised  position
	Past     lcr.Past
	Override *override
}

func (p Publisher) readBooks(ctx context.Context, conn *pgx.Conn, s state, only []lcr.TableID) (map[lcr.TableID]entry, error) {
	books := map[lcr.TableID]entry{}
	if !s.Installed {
		return books, nil
	}
	if err := conn.QueryRow(ctx, entriesQuery, p.Pipeline, p.Site, only).Scan(&books); err != nil {
		return nil, fmt.Errorf("read millrace.published: %w", err)
	}
	return books, nil
}

// countAnnouncements returns how many each table has.
func (p Publisher) countAnnouncements(ctx context.Context, conn *pgx.Conn, s state) (counts map[lcr.TableID]int, err error) {
	if s.Installed {
		err = conn.QueryRow(ctx, `SELECT json_object_agg(table_id, count) FROM (
			SELECT table_id, count(*) FROM millrace.announced WHERE pipeline = $1 AND site = $2 GROUP BY table_id) counts`,
			p.Pipeline, p.Site).Scan(&counts)
	}
	return counts, err
}

// readTables joins the catalog with the bookkeeping tables, for the given tables
// or for all if only is nil. Tables that are left only in the books come first.
func (p Publisher) readTables(ctx context.Context, conn *pgx.Conn, s state, only []lcr.TableID) ([]table, error) {
	// One snapshot would not do, since the server prints names from its newest catalog.
	announced, err := p.countAnnouncements(ctx, conn, s)
	if err != nil {
		return nil, fmt.Errorf("read millrace.announced: %w", err)
	}
	existing, err := readCatalog(ctx, conn, s, only)
	if err != nil {
		return nil, err
	}
	// Read after the catalog, so that a table is never seen without the rows that were committed with it.
	books, err := p.readBooks(ctx, conn, s, only)
	if err != nil {
		return nil, err
	}
	loading, err := readLoading(ctx, conn, s)
	if err != nil {
		return nil, err
	}
	for i := range existing {
		t := &existing[i]
		t.entry, t.Loading = books[t.ID], loading[t.Name]
		delete(books, t.ID)
	}
	var tables []table
	for _, id := range slices.Sorted(maps.Keys(books)) {
		tables = append(tables, table{ID: id, Dropped: true, entry: books[id]})
	}
	tables = append(tables, existing...)
	for i := range tables {
		t := &tables[i]
		t.Unsettled = len(t.Announcements) != announced[t.ID]
		t.Override = netOverride(t.Overrides)
		t.foldAnnouncements()
	}
	recallPasts(tables)
	return tables, nil
}

// readLoading returns the tables that a pipeline is still filling in this database. One that is reloaded in place is whole throughout.
func readLoading(ctx context.Context, conn *pgx.Conn, s state) (map[lcr.Name]bool, error) {
	loading := map[lcr.Name]bool{}
	if !s.IsTarget {
		return loading, nil
	}
	var name lcr.Name
	rows, _ := conn.Query(ctx, loadingQuery)
	_, err := pgx.ForEachRow(rows, []any{&name.Schema, &name.Table}, func() error {
		loading[name] = true
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("read millrace.tables: %w", err)
	}
	return loading, nil
}
