package ddl

import (
	"context"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/millrace-db/millrace/internal/lcr"
)

// readNeeds fills in the Needs of each relation.
func readNeeds(ctx context.Context, conn *pgx.Conn, relations map[lcr.TableID]*relation) error {
	g, err := readGraph(ctx, conn)
	if err != nil {
		return err
	}
	needs := make(map[lcr.TableID][]need, len(relations))
	wanted := map[address]*lcr.Object{}
	for id := range relations {
		needs[id] = g.needsOf(address{relationCatalog, uint32(id)})
		for _, n := range needs[id] {
			wanted[n.address] = &g.objects[n.address].Object
		}
	}
	if err := readDefinitions(ctx, conn, wanted); err != nil {
		return err
	}
	for id, r := range relations {
		for _, n := range needs[id] {
			object := *wanted[n.address]
			object.Guessed, object.Late = n.guessed, n.late
			r.Needs = append(r.Needs, object)
		}
	}
	return nil
}

func readGraph(ctx context.Context, conn *pgx.Conn) (*graph, error) {
	var (
		c          candidate
		candidates []candidate
	)
	fields := []any{&c.address.catalog, &c.address.id, &c.Kind, &c.Schema, &c.Name, &c.Arguments, &c.body}
	err := eachRow(ctx, conn, candidatesQuery, nil, fields, func() {
		c.ID = int64(c.address.id)
		candidates = append(candidates, c)
	})
	if err != nil {
		return nil, err
	}
	var (
		d            dependency
		dependencies []dependency
	)
	fields = []any{&d.from.catalog, &d.from.id, &d.on.catalog, &d.on.id, &d.isPart}
	err = eachRow(ctx, conn, dependenciesQuery, nil, fields, func() { dependencies = append(dependencies, d) })
	if err != nil {
		return nil, err
	}
	return newGraph(candidates, dependencies), nil
}

// readDefinitions adds to each object its statements and its structure.
func readDefinitions(ctx context.Context, conn *pgx.Conn, objects map[address]*lcr.Object) error {
	var catalogs, ids []uint32
	for at := range objects {
		catalogs, ids = append(catalogs, at.catalog), append(ids, at.id)
	}
	type definition struct {
		lcr.Object
		Relation lcr.TableID `json:"relation"` // holds a composite type's fields
	}
	var (
		at    address
		found definition
	)
	composites := map[lcr.TableID]*lcr.Object{}
	err := eachRow(ctx, conn, objectsQuery, []any{catalogs, ids}, []any{&at.catalog, &at.id, &found}, func() {
		object := objects[at]
		object.Statements, object.Base, object.Labels, object.NotValid = found.Statements, found.Base, found.Labels, found.NotValid
		if found.Relation != 0 {
			composites[found.Relation] = object
		}
		found = definition{}
	})
	if err != nil || len(composites) == 0 {
		return err
	}
	fields, err := byTable[lcr.Column](ctx, conn, columnsQuery, slices.Collect(maps.Keys(composites)))
	for id, object := range composites {
		object.Fields = fields[id]
		object.Statements = []string{createComposite(object)}
	}
	return err
}
