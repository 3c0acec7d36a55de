package publish

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/millrace-db/millrace/internal/lcr"
)

// record is a live listing with what Sync needs to tell whether it still holds.
type record struct {
	Name       lcr.Name   `json:"name"`
	Parents    []lcr.Name `json:"parents"`
	Tablespace string     `json:"tablespace"`
	WantsFull  bool       `json:"wants_full"`
	Shape      shape      `json:"shape"`
}

// entry is what the bookkeeping tables hold on one table.
type entry struct {
	Listed         *record   `json:"listed"`
	Override       *override `json:"override"`
	OthersWantFull bool      `json:"others_want_full"`
}

const booksQuery = `
SELECT coalesce(json_object_agg(id, json_build_object(
	'listed', listed, 'override', override, 'others_want_full', others_want_full)), '{}')
FROM (
	SELECT table_id AS id,
		json_agg(json_build_object('name', json_build_object('schema', schema_name, 'table', table_name),
			'parents', parents, 'tablespace', tablespace, 'wants_full', wants_full, 'shape', shape))
			FILTER (WHERE pipeline = $1 AND site = $2) -> 0 AS listed,
		bool_or(wants_full AND (pipeline, site) <> ($1, $2)) AS others_want_full
	FROM millrace.published WHERE NOT removed AND ($3::bigint[] IS NULL OR table_id = ANY ($3)) GROUP BY table_id) listings
FULL JOIN (
	SELECT relation::oid::bigint AS id, json_build_object('former', former, 'imposed', imposed) AS override
	FROM millrace.identities WHERE $3::bigint[] IS NULL OR relation::oid::bigint = ANY ($3)) overrides USING (id)`

// readTables joins the catalog with the bookkeeping tables, for the given tables
// or for all if only is nil. Tables that are left only in the books come first.
func (p Publisher) readTables(ctx context.Context, conn *pgx.Conn, s state, only []lcr.TableID) ([]table, error) {
	books := map[lcr.TableID]entry{}
	if s.Installed {
		if err := conn.QueryRow(ctx, booksQuery, p.Pipeline, p.Site, only).Scan(&books); err != nil {
			return nil, fmt.Errorf("read millrace.published: %w", err)
		}
	}
	existing, err := readCatalog(ctx, conn, s, only)
	if err != nil {
		return nil, err
	}
	// Read after the catalog, so that a table is never seen without the row that was committed with it.
	loading, err := readLoading(ctx, conn, s)
	if err != nil {
		return nil, err
	}
	for i := range existing {
		t := &existing[i]
		t.entry, t.Loading = books[t.ID], loading[t.Name]
		delete(books, t.ID)
	}
	var dropped []table
	for _, id := range slices.Sorted(maps.Keys(books)) {
		t := table{ID: id, Dropped: true, entry: books[id]}
		if t.Listed != nil {
			t.Name = t.Listed.Name
		}
		dropped = append(dropped, t)
	}
	return append(dropped, existing...), nil
}

// readLoading returns the tables that a pipeline is still filling in this database. One that is reloaded in place is whole throughout.
func readLoading(ctx context.Context, conn *pgx.Conn, s state) (map[lcr.Name]bool, error) {
	loading := map[lcr.Name]bool{}
	if !s.IsTarget {
		return loading, nil
	}
	var name lcr.Name
	rows, _ := conn.Query(ctx, "SELECT schema_name, table_name FROM millrace.tables WHERE state <> 'streaming' AND NOT filled")
	_, err := pgx.ForEachRow(rows, []any{&name.Schema, &name.Table}, func() error {
		loading[name] = true
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("read millrace.tables: %w", err)
	}
	return loading, nil
}
