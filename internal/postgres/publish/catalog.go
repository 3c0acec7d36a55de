package publish

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/millrace-db/millrace/internal/lcr"
)

// table is what the catalog and the bookkeeping tables say of one table.
type table struct {
	ID lcr.TableID `json:"id"`
	sighting
	Users       bool `json:"users"` // neither Millrace's nor an extension's
	Partitioned bool `json:"partitioned"`
	Unlogged    bool `json:"unlogged"`

	Owner       string `json:"owner"`
	Owned       bool   `json:"owned"`
	Readable    bool   `json:"readable"`
	RowSecurity bool   `json:"row_security"` // policies apply to the role

	Member   bool `json:"member"`   // of this pipeline's publication
	Filtered bool `json:"filtered"` // there, by rows or columns

	Identity      identity      `json:"identity"`
	Keys          []key         `json:"keys"`
	StoredColumn  bool          `json:"stored_column"`
	VirtualColumn bool          `json:"virtual_column"`
	Others        []publication `json:"others"` // other publications of its updates or deletes

	Dropped bool
	Loading bool // as the target of a pipeline
	// Unsettled was announced while the catalog was read, so the two cannot be compared.
	Unsettled bool
	entry
}

// sighting is what both the watcher and the event triggers see of a table.
type sighting struct {
	Name       lcr.Name   `json:"name"`
	Parents    []lcr.Name `json:"parents"`
	Tablespace string     `json:"tablespace"`
	Shape      shape      `json:"shape"`
	Family     family     `json:"family"`
}

// key is an index that PostgreSQL accepts as a replica identity.
type key struct {
	Name      string `json:"name"`
	Primary   bool   `json:"primary"`
	Generated bool   `json:"generated"` // it has a generated column
}

type publication struct {
	Name           string `json:"name"`
	ColumnList     bool   `json:"column_list"`
	RowFilter      bool   `json:"row_filter"`
	OmitsGenerated bool   `json:"omits_generated"`
}

// readCatalog describes the given tables, or all if only is nil.
func readCatalog(ctx context.Context, conn *pgx.Conn, s state, only []lcr.TableID) ([]table, error) {
	condition, args := "true", []any{s.PublicationName}
	if only != nil {
		condition, args = "c.oid = ANY ($2::bigint[]::oid[])", append(args, only)
	}
	rows, _ := conn.Query(ctx, tablesQuery+" AND "+condition+" ORDER BY own.place #>> '{name,schema}' COLLATE \"C\", c.relname", args...)
	tables, err := pgx.CollectRows(rows, pgx.RowTo[table])
	if err != nil {
		return nil, fmt.Errorf("read the catalog: %w", err)
	}
	return tables, nil
}
