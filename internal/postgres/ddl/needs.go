package ddl

import (
	"maps"
	"slices"

	"github.com/millrace-db/millrace/internal/lcr"
)

// readNeeds fills in the Needs of each relation.
func readNeeds(c catalog, g *graph, relations map[lcr.TableID]*relation) error {
	needs := make(map[lcr.TableID][]need, len(relations))
	wanted := map[address]*lcr.Object{}
	for id := range relations {
		needs[id] = g.needsOf(tableAddress(id))
		for _, n := range needs[id] {
			wanted[n.address] = &g.objects[n.address].Object
		}
	}
	if err := readDefinitions(c, wanted); err != nil {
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

func readGraph(c catalog) (*graph, error) {
	candidates, err := read[candidate](c, "candidates", nil)
	if err != nil {
		return nil, err
	}
	dependencies, err := read[dependency](c, "dependencies", nil)
	return newGraph(candidates, dependencies), err
}

// readDefinitions adds to each object its statements and its structure.
func readDefinitions(c catalog, objects map[address]*lcr.Object) error {
	type definition struct {
		lcr.Object
		Relation lcr.TableID `json:"relation"` // holds a composite type's fields
	}
	definitions, err := read[definition](c, "objects", slices.Collect(maps.Keys(objects)))
	composites := map[lcr.TableID]*lcr.Object{}
	for _, e := range definitions {
		object, found := objects[e.at], e.item
		if object == nil {
			continue
		}
		object.Statements, object.Base, object.Labels, object.NotValid = found.Statements, found.Base, found.Labels, found.NotValid
		if found.Relation != 0 {
			composites[found.Relation] = object
		}
	}
	if err != nil || len(composites) == 0 {
		return err
	}
	fields, err := byTable[lcr.Column](c, "columns", slices.Collect(maps.Keys(composites)))
	for id, object := range composites {
		object.Fields = fields[id]
		object.Statements = []string{createComposite(object)}
	}
	return err
}
