package ddl

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/postgres/session"
)

// relation is a table or a partitioned table, as read from the source.
type relation struct {
	lcr.Table
	Parent lcr.TableID `json:"parent"` // the partitioned table directly above it, or 0
}

// Describe returns the definitions of ordinary tables and leaf partitions, in
// the order of ids, leaving out any that do not exist. tx must be repeatable
// read, on a connection opened with session.Qualified. It needs no privileges.
//
// The server prints names and expressions from its newest catalog, whatever the
// snapshot, so lock the tables first where a schema change could intervene.
func Describe(ctx context.Context, tx pgx.Tx, ids []lcr.TableID) ([]lcr.Table, error) {
	tables, err := describeLive(ctx, tx.Conn(), ids)
	return slices.DeleteFunc(tables, func(t lcr.Table) bool { return t.PartitionKey != "" }), err
}

const childlessQuery = `
	WITH RECURSIVE above(id) AS (
		SELECT oid FROM pg_class WHERE relispartition AND relkind = 'r' AND relpersistence = 'p'
		UNION SELECT inhparent FROM pg_inherits JOIN above ON id = inhrelid)
	SELECT ARRAY(SELECT oid::int8 FROM pg_class c WHERE relkind = 'p' AND relpersistence = 'p' AND oid NOT IN (TABLE above)
		AND NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = ('pg_class'::regclass, c.oid, 'e')) ORDER BY 1)`

// DescribeChildless is Describe for the partitioned tables that have no partition whose rows are logged.
func DescribeChildless(ctx context.Context, tx pgx.Tx) ([]lcr.Table, error) {
	var ids []lcr.TableID
	if err := tx.QueryRow(ctx, childlessQuery).Scan(&ids); err != nil || len(ids) == 0 {
		return nil, err
	}
	return describeLive(ctx, tx.Conn(), ids)
}

func describeLive(ctx context.Context, conn *pgx.Conn, ids []lcr.TableID) ([]lcr.Table, error) {
	var tables []lcr.Table
	c := liveCatalog(ctx, conn)
	g, err := readGraph(c)
	if err == nil {
		tables, err = describe(c, g, ids)
	}
	if session.State(err) == pgerrcode.InternalError {
		// This is how the server reports an object that has just been dropped.
		// Its state is left off so that the caller tries again.
		return nil, fmt.Errorf("read table definitions during a schema change: %s", err.Error())
	}
	if err != nil {
		return nil, fmt.Errorf("read table definitions: %w", err)
	}
	return tables, nil
}

func describe(c catalog, g *graph, ids []lcr.TableID) ([]lcr.Table, error) {
	relations, err := readRelations(c, ids)
	if err == nil {
		err = readNeeds(c, g, relations)
	}
	return withAncestors(relations, ids), err
}

// Survey returns a target's tables as they are now, partitioned ones included, in the order of ids
// and leaving out any that do not exist. They have no Needs. conn must be in a transaction.
func Survey(ctx context.Context, conn *pgx.Conn, ids []lcr.TableID) ([]lcr.Table, error) {
	var relations map[lcr.TableID]*relation
	err := qualified(ctx, conn, func() (err error) {
		relations, err = readRelations(liveCatalog(ctx, conn), ids)
		return err
	})
	if session.State(err) == pgerrcode.InternalError {
		err = errors.New(err.Error()) // Another session has just dropped a part, so the caller is to try again.
	}
	if err != nil {
		return nil, fmt.Errorf("read the target's table definitions: %w", err)
	}
	return withAncestors(relations, ids), nil
}

func withAncestors(relations map[lcr.TableID]*relation, ids []lcr.TableID) []lcr.Table {
	tables := make([]lcr.Table, 0, len(ids))
	for _, id := range ids {
		leaf := relations[id]
		if leaf == nil {
			continue
		}
		table := leaf.Table
		for above := relations[leaf.Parent]; above != nil; above = relations[above.Parent] {
			table.Ancestors = append(table.Ancestors, above.Table)
		}
		tables = append(tables, table)
	}
	return tables
}

// readRelations reads the tables and their partitioned ancestors, all but their needs.
func readRelations(c catalog, ids []lcr.TableID) (map[lcr.TableID]*relation, error) {
	found, err := byTable[relation](c, "relations", ids)
	if err != nil {
		return nil, err
	}
	ids = slices.Collect(maps.Keys(found))
	columns, err := byTable[lcr.Column](c, "columns", ids)
	if err != nil {
		return nil, err
	}
	constraints, err := byTable[lcr.Constraint](c, "constraints", ids)
	if err != nil {
		return nil, err
	}
	indexes, err := byTable[sourceIndex](c, "indexes", ids)
	if err != nil {
		return nil, err
	}
	relations := make(map[lcr.TableID]*relation, len(ids))
	for _, id := range ids {
		r := &found[id][0]
		r.Columns, r.Constraints = columns[id], constraints[id]
		r.Key = chooseKey(&r.Table, indexes[id])
		for _, index := range indexes[id] {
			if !index.Exclusion {
				r.Indexes = append(r.Indexes, index.Index)
			}
		}
		relations[id] = r
	}
	return relations, nil
}
