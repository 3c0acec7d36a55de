package ddl

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/millrace-db/millrace/internal/lcr"
)

var (
	traitsQuery            = query("piece_traits")
	triggersQuery          = query("piece_triggers")
	pieceDependenciesQuery = query("piece_dependencies")
)

const eagerTriggerCaveat = "a trigger that is enabled ALWAYS or REPLICA becomes an ordinary one on the target, " +
	"where it would fire on replicated rows"

// Outline is every object that users have made in a source, without the statements that create it.
type Outline struct {
	Pieces []lcr.Piece // by name, with triggers last

	graph     *graph
	at        map[address]int // places in Pieces
	addresses []address       // as Pieces
}

// ReadOutline locks nothing and needs no privileges. conn must be opened with session.Qualified.
func ReadOutline(ctx context.Context, conn *pgx.Conn) (*Outline, error) {
	g, err := readGraph(ctx, conn)
	o := &Outline{graph: g, at: map[address]int{}}
	if err == nil {
		o.addCandidates()
	}
	for _, step := range []func(context.Context, *pgx.Conn) error{o.readTraits, o.readTriggers, o.readDependencies} {
		if err == nil {
			err = step(ctx, conn)
		}
	}
	if err != nil {
		return nil, readingError(err)
	}
	return o, nil
}

func (k objectKey) String() string {
	return fmt.Sprintf("%s %q.%q(%s)", k.kind, k.schema, k.name, k.arguments)
}

func (o *Outline) add(at address, piece lcr.Piece) {
	piece.ID, o.at[at] = int64(at.id), len(o.Pieces)
	o.Pieces, o.addresses = append(o.Pieces, piece), append(o.addresses, at)
}

// piece returns the piece that at is, or is a part of.
func (o *Outline) piece(at address) *lcr.Piece {
	if place, found := o.at[o.graph.whole(at)]; found {
		return &o.Pieces[place]
	}
	return nil
}

// appendKeys adds to the list of from those of the addresses that are other pieces.
func (o *Outline) appendKeys(from *lcr.Piece, keys []string, addresses ...address) []string {
	for _, at := range addresses {
		if p := o.piece(at); p != nil && p != from && !slices.Contains(keys, p.Key) {
			keys = append(keys, p.Key)
		}
	}
	return keys
}

func (o *Outline) addCandidates() {
	g := o.graph
	for _, at := range slices.SortedFunc(maps.Keys(g.objects), g.compare) {
		c := g.objects[at]
		name := lcr.Name{Schema: c.Schema, Table: c.Name}
		shown := name.String()
		if c.Schema == "" {
			name, shown = lcr.Name{Schema: c.Name}, lcr.Readable(c.Name)
		}
		if c.Kind == lcr.ObjectExtension {
			name.Schema = "pg_catalog"
			for _, used := range g.uses[at] {
				if schema := g.objects[used]; schema.Kind == lcr.ObjectSchema {
					name.Schema = schema.Name
				}
			}
		} else if name.Schema == "millrace" || strings.HasPrefix(name.Schema, "pg_") {
			continue
		}
		if g.whole(at) == at {
			o.add(at, lcr.Piece{Key: keyOf(c.Object).String(), Kind: c.Kind, Name: name, Label: shown, Arguments: c.Arguments})
		}
	}
	for i, at := range o.addresses {
		p := &o.Pieces[i]
		p.Uses = o.appendKeys(p, nil, g.uses[at]...)
		p.Mentions = o.appendKeys(p, nil, slices.Concat(g.mentionedBy(at), g.relationsIn(g.objects[at]))...)
	}
}

var (
	commentPattern = regexp.MustCompile(`(?s)--[^\n]*|/\*.*?\*/`)
	// relationPattern finds a name where SQL expects a table, so that a column or a variable is not taken for one.
	relationPattern = regexp.MustCompile(`(?i:\b(?:FROM|JOIN|(?:INSERT|MERGE)\s+INTO|UPDATE|(?:TRUNCATE\s+)?TABLE|TRUNCATE|VIEW)\s+(?:ONLY\s+)?)` +
		`(?:(` + identifierPattern + `)\s*\.\s*)?(` + identifierPattern + `)`)
)

// relationsIn guesses from a function's text which tables and views it uses.
func (g *graph) relationsIn(function *candidate) (relations []address) {
	for _, match := range relationPattern.FindAllStringSubmatch(commentPattern.ReplaceAllString(function.body, " "), -1) {
		schemas, namesakes := []string{function.Schema, "public"}, g.named[unquote(match[2])]
		if match[1] != "" {
			schemas = []string{unquote(match[1])}
		}
		for _, schema := range schemas {
			if i := slices.IndexFunc(namesakes, func(c *candidate) bool { return c.Kind == lcr.ObjectTable && c.Schema == schema }); i >= 0 {
				relations = append(relations, namesakes[i].address)
				break
			}
		}
	}
	return relations
}

func (o *Outline) readTraits(ctx context.Context, conn *pgx.Conn) error {
	var (
		at     address
		owner  = address{catalog: relationCatalog}
		traits []byte
	)
	rows, _ := conn.Query(ctx, traitsQuery)
	_, err := pgx.ForEachRow(rows, []any{&at.catalog, &at.id, &owner.id, &traits}, func() error {
		place, found := o.at[at]
		if !found {
			return nil
		}
		if host := o.piece(owner); host != nil {
			o.Pieces[place].Host = host.Key
		}
		return json.Unmarshal(traits, &o.Pieces[place])
	})
	return err
}

func triggerKey(kind lcr.ObjectKind, table lcr.Name, name string) string {
	return objectKey{kind, table.Schema, table.Table, name}.String()
}

func (o *Outline) readTriggers(ctx context.Context, conn *pgx.Conn) error {
	var (
		at     address
		on     = address{catalog: relationCatalog}
		table  lcr.Name
		name   string
		parent uint32
		eager  bool
	)
	return eachRow(ctx, conn, triggersQuery, nil, []any{&at.catalog, &at.id, &on.id, &table.Schema, &table.Table, &name, &parent, &eager}, func() {
		host, found := o.at[on]
		if !found {
			return
		}
		p := lcr.Piece{Kind: lcr.ObjectTrigger, Name: table, Label: lcr.Readable(name) + " on " + table.String(), Host: o.Pieces[host].Key}
		if parent != 0 {
			p.Kind = lcr.ObjectTriggerState
		}
		if p.Key = triggerKey(p.Kind, table, name); eager {
			p.Caveat = eagerTriggerCaveat
		}
		o.add(at, p)
	})
}

func (o *Outline) readDependencies(ctx context.Context, conn *pgx.Conn) error {
	var from, on address
	return eachRow(ctx, conn, pieceDependenciesQuery, nil, []any{&from.catalog, &from.id, &on.catalog, &on.id}, func() {
		if place, found := o.at[from]; found {
			p := &o.Pieces[place]
			p.Uses = o.appendKeys(p, p.Uses, on)
		}
	})
}
