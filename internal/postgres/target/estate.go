package target

import (
	"context"
	_ "embed"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/millrace-db/millrace/internal/apply"
	"github.com/millrace-db/millrace/internal/furniture"
	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/postgres/ddl"
)

var estateTables = []stateTable{
	{"parents", `
	route    text,
	table_id bigint,
	relation regclass,             -- null while it is pending and has yet to be created
	created  boolean NOT NULL,
	shape    jsonb NOT NULL,       -- as far as the target has followed it
	pending  jsonb,                -- the Form that stale partitions keep it from
	PRIMARY KEY (route, table_id),
	UNIQUE (relation, route)`},
	{"leftovers", `
	route       text,
	relation    regclass,
	column_name text,              -- one that the source has dropped; empty for a table that the route has let go
	source      text,              -- the database that the next two are from
	table_id    bigint,
	shape       jsonb,
	PRIMARY KEY (relation, route, column_name)`},
}

// holdingQuery takes the route and a relation.
//
//go:embed queries/holding.sql
var holdingQuery string

// heldAsLeftover is the State of a holding that the route has let go.
const heldAsLeftover = "leftover"

// holding is a table of the target that the route has, or had.
type holding struct {
	ID    lcr.TableID
	State string
	Shape *lcr.Table
}

// estate is a ddl.Estate, for the time of one job.
type estate struct {
	*writer
	keep bool
	// These say what the stored states do not yet: which tables are changing, and which await a load.
	changing map[ddl.OID]bool
	stale    []lcr.TableID
	// brought holds the keys of the functions that came with a table which is now to go.
	brought []string
}

func (w *writer) newEstate(keep bool) *estate {
	return &estate{writer: w, keep: keep, changing: map[ddl.OID]bool{}}
}

// holdingOf returns a zero holding for a table that is not the route's.
func (w *writer) holdingOf(ctx context.Context, table ddl.OID) (h holding, err error) {
	err = w.conn.QueryRow(ctx, holdingQuery, w.route(), table).Scan(&h.ID, &h.State, &h.Shape)
	if errors.Is(err, pgx.ErrNoRows) {
		err = nil
	}
	return h, err
}

func (e *estate) Owns(ctx context.Context, d ddl.Dependent) (bool, error) {
	if slices.Contains(e.brought, d.Piece) {
		return true, nil
	} else if d.Piece != "" {
		return e.madeByRoute(ctx, d.Piece)
	}
	h, err := e.holdingOf(ctx, d.Table)
	if err != nil || h.Shape == nil || d.ForeignKey == "" {
		return h.Shape != nil, err
	}
	// A partition that is detached makes its parent's keys its own.
	return slices.ContainsFunc(append([]lcr.Table{*h.Shape}, h.Shape.Ancestors...), func(table lcr.Table) bool {
		return slices.ContainsFunc(table.Constraints, func(c lcr.Constraint) bool { return c.Name == d.ForeignKey })
	}), nil
}

// retireSequence frees the name of a sequence that the source has dropped, and that was owned or in use here at the time.
func (w *writer) retireSequence(ctx context.Context, name lcr.Name) (freed bool, err error) {
	f, err := w.furnishing(ctx, nil)
	if err != nil {
		return false, err
	}
	key := ddl.PieceKey(&lcr.Piece{Kind: lcr.ObjectSequence, Name: name})
	gone := f.ledger.Select(func(e *furniture.Entry) bool { return e.Gone && e.Holds() && f.holding(e) == key })
	err = f.drop(ctx, gone)
	for _, e := range gone {
		if err == nil && e.Holds() {
			err = f.runErrands(ctx, []errand{f.moving(ctx, e, ddl.Aside(f.site(e), e.Local))}, 1)
		}
	}
	if err == nil {
		err = f.closeLedger(ctx, false)
	}
	if err != nil {
		return false, err
	}
	found, err := w.holders(ctx, ddl.Claim{Name: name})
	return len(found) == 0, err
}

// relationOf returns 0 for a table that the target does not have.
func (w *writer) relationOf(ctx context.Context, table *apply.Table) (relation ddl.OID, err error) {
	err = w.conn.QueryRow(ctx, `SELECT coalesce((SELECT c.oid::int8 FROM millrace.tables JOIN pg_class c ON c.oid = relation
		WHERE route = $1 AND table_id = $2), 0)`, w.route(), table.ID).Scan(&relation)
	return relation, err
}

// letGo notes that a table stays on the target without the route, which may move it aside from now on.
func (w *writer) letGo(ctx context.Context, table ddl.OID) error {
	return w.exec(ctx, `INSERT INTO millrace.leftovers
		SELECT $1, $2::int8::oid, '', (SELECT source FROM millrace.checkpoints WHERE route = $1), table_id, shape FROM (`+holdingQuery+`) h
		ON CONFLICT (relation, route, column_name) DO UPDATE SET (source, table_id, shape) = (excluded.source, excluded.table_id, excluded.shape)`,
		w.route(), table)
}

// keptColumns lists those that a table has kept, by itself or along with a table above it.
func (w *writer) keptColumns(ctx context.Context, table ddl.OID) (names []string, err error) {
	err = w.conn.QueryRow(ctx, `SELECT ARRAY(SELECT DISTINCT column_name FROM millrace.leftovers WHERE route = $1 AND column_name <> ''
		AND relation = ANY ($2::int8::oid::regclass || ARRAY(SELECT pg_partition_ancestors($2::int8::oid))))`, w.route(), table).Scan(&names)
	return names, err
}

func (w *writer) saveKeptColumns(ctx context.Context, table ddl.OID, names []string) error {
	return w.exec(ctx, `WITH gone AS (
			DELETE FROM millrace.leftovers WHERE (relation, route) = ($2::int8::oid::regclass, $1) AND column_name <> ALL ($3::text[] || ''::text))
		INSERT INTO millrace.leftovers SELECT $1, $2::int8::oid, unnest($3::text[]) ON CONFLICT DO NOTHING`, w.route(), table, names)
}
