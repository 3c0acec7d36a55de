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
			unnamed := objectKey{kind: p.Kind, schema: p.Name.Schema, name: p.Name.Table}.String()
			p.Arguments = strings.TrimSuffix(strings.TrimPrefix(p.Key, strings.TrimSuffix(unnamed, ")")), ")")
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
	about := make([]address, len(objects))
	for i, o := range objects {
		about[i] = address{o.Catalog, o.ID}
	}
	// Each reading has other fields of a piece.
	present := make([]lcr.Piece, len(objects))
	for _, name := range []reading{"piece_shapes", "piece_statements"} {
		entries, err := liveCatalog(ctx, conn)(name, about)
		if err != nil {
			return nil, err
		}
		for _, e := range entries {
			if err := json.Unmarshal(e.item, &present[slices.Index(about, e.at)]); err != nil {
				return nil, err
			}
		}
	}
	return present, nil
}

// PieceKey returns the Key that a source gives to a piece of that name.
func PieceKey(p *lcr.Piece) string {
	key := Sought{Piece: p}.key()
	if p.Kind != lcr.ObjectExtension {
		key.arguments = p.Arguments
	}
	return key.String()
}
