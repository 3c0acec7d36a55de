package ddl

import (
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/millrace-db/millrace/internal/lcr"
)

var sightingsQuery = query("evolve_sightings")

// Named returns pieces as the functions for a target take them: where Name is
// that of a trigger's table or of an extension's schema, Arguments holds their own.
func Named(pieces []lcr.Piece) []lcr.Piece {
	named := slices.Clone(pieces)
	for i := range named {
		switch p := &named[i]; p.Kind {
		case lcr.ObjectTrigger, lcr.ObjectTriggerState:
			p.Arguments = strings.TrimSuffix(strings.TrimPrefix(p.Key, strings.TrimSuffix(triggerKey(p.Kind, p.Name, ""), ")")), ")")
		case lcr.ObjectExtension:
			p.Arguments, _ = strconv.Unquote(strings.TrimSuffix(strings.TrimPrefix(p.Key, `extension "".`), "()"))
		}
	}
	return named
}

// Sighting is an object on a target.
type Sighting struct {
	Catalog, ID uint32
	Arguments   string
	Owned       bool // it is a column's sequence
}

// Sought is a piece to look for. Local, the ID that it had when last seen, finds a routine whose arguments' types were renamed.
type Sought struct {
	*lcr.Piece
	Local uint32
}

func (s Sought) key() objectKey {
	object := lcr.Object{Kind: s.Kind, Schema: s.Name.Schema, Name: s.Name.Table}
	switch s.Kind {
	case lcr.ObjectSchema:
		object.Schema, object.Name = "", s.Name.Schema
	case lcr.ObjectExtension:
		object.Schema, object.Name = "", s.Arguments
	case lcr.ObjectView, lcr.ObjectMaterializedView, lcr.ObjectForeignTable:
		object.Kind = lcr.ObjectTable
	case lcr.ObjectTriggerState:
		object.Kind = lcr.ObjectTrigger
	}
	return keyOf(object)
}

// Sight returns what a target has for each piece, or nil.
func Sight(ctx context.Context, conn *pgx.Conn, sought []Sought) ([]*Sighting, error) {
	if len(sought) == 0 {
		return nil, nil
	}
	names := make([]string, len(sought))
	for i, s := range sought {
		names[i] = s.key().name
	}
	var (
		o         lcr.Object
		one       Sighting
		namesakes = map[objectKey][]*Sighting{}
	)
	err := eachRow(ctx, conn, sightingsQuery, []any{names}, []any{&o.Kind, &o.Schema, &o.Name, &one.Arguments, &one.Catalog, &one.ID, &one.Owned}, func() {
		namesakes[keyOf(o)] = append(namesakes[keyOf(o)], new(one))
	})
	found := make([]*Sighting, len(sought))
	for i, s := range sought {
		for _, seen := range namesakes[s.key()] {
			if s.Kind == lcr.ObjectFunction && seen.ID == s.Local {
				found[i] = seen
				break
			}
			if seen.Arguments == s.Arguments || s.Kind == lcr.ObjectExtension {
				found[i] = seen
			}
		}
	}
	return found, err
}

// ReadPresent returns what Evolve compares of each object, as the target has it now. The search path must be empty.
func ReadPresent(ctx context.Context, conn *pgx.Conn, objects []*Sighting) ([]lcr.Piece, error) {
	if len(objects) == 0 {
		return nil, nil
	}
	present, places := make([]lcr.Piece, len(objects)), map[address]int{}
	var catalogs, ids []uint32
	for i, o := range objects {
		catalogs, ids, places[address{o.Catalog, o.ID}] = append(catalogs, o.Catalog), append(ids, o.ID), i
	}
	var (
		at         address
		shape      []byte
		statements []string
		fill       string
	)
	rows, _ := conn.Query(ctx, shapesQuery, catalogs, ids)
	if _, err := pgx.ForEachRow(rows, []any{&at.catalog, &at.id, &shape}, func() error { return json.Unmarshal(shape, &present[places[at]]) }); err != nil {
		return nil, err
	}
	return present, eachRow(ctx, conn, statementsQuery, []any{catalogs, ids}, []any{&at.catalog, &at.id, &statements, &fill}, func() {
		present[places[at]].Create, present[places[at]].Fill = slices.Clone(statements), fill
	})
}
