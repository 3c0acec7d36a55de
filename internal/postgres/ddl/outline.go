package ddl

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/millrace-db/millrace/internal/lcr"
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
	c := liveCatalog(ctx, conn)
	g, err := readGraph(c)
	if err != nil {
		return nil, readingError(err)
	}
	o, err := readOutline(c, g)
	return o, readingError(err)
}

func readOutline(c catalog, g *graph) (*Outline, error) {
	o := &Outline{graph: g, at: map[address]int{}}
	o.addCandidates()
	for _, step := range []func(catalog) error{o.readTraits, o.readTriggers, o.readDependencies} {
		if err := step(c); err != nil {
			return nil, err
		}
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
	for _, match := range relationPattern.FindAllStringSubmatch(commentPattern.ReplaceAllString(function.Body, " "), -1) {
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

func (o *Outline) readTraits(c catalog) error {
	type traits struct {
		lcr.Piece
		Owner lcr.TableID `json:"owner"` // of a sequence
	}
	entries, err := read[traits](c, "piece_traits", nil)
	for _, e := range entries {
		place, found := o.at[e.at]
		if !found {
			continue
		}
		p, t := &o.Pieces[place], e.item
		p.Kind, p.Label = cmp.Or(t.Kind, p.Kind), cmp.Or(t.Label, p.Label)
		p.Tablespace, p.Restrict, p.Caveat = t.Tablespace, t.Restrict, t.Caveat
		if host := o.piece(tableAddress(t.Owner)); host != nil {
			p.Host = host.Key
		}
	}
	return err
}

type trigger struct {
	On        lcr.TableID `json:"on"`
	Table     lcr.Name    `json:"table"`
	Name      string      `json:"name"`
	Inherited bool        `json:"inherited"` // from a partitioned table
	Eager     bool        `json:"eager"`     // it fires on replicated rows
}

func (t trigger) key(kind lcr.ObjectKind) string {
	return objectKey{kind, t.Table.Schema, t.Table.Table, t.Name}.String()
}

func (o *Outline) readTriggers(c catalog) error {
	entries, err := read[trigger](c, "piece_triggers", nil)
	for _, e := range entries {
		t := e.item
		host, found := o.at[tableAddress(t.On)]
		if !found {
			continue
		}
		p := lcr.Piece{Kind: lcr.ObjectTrigger, Name: t.Table, Label: lcr.Readable(t.Name) + " on " + t.Table.String(), Host: o.Pieces[host].Key}
		if t.Inherited {
			p.Kind = lcr.ObjectTriggerState
		}
		if p.Key = t.key(p.Kind); t.Eager {
			p.Caveat = eagerTriggerCaveat
		}
		o.add(e.at, p)
	}
	return err
}

func (o *Outline) readDependencies(c catalog) error {
	entries, err := read[reference](c, "piece_dependencies", nil)
	for _, e := range entries {
		if place, found := o.at[e.at]; found {
			p := &o.Pieces[place]
			p.Uses = o.appendKeys(p, p.Uses, e.item.address())
		}
	}
	return err
}
