package ddl

import (
	"cmp"
	"slices"

	"github.com/millrace-db/millrace/internal/lcr"
)

// The fixed ids of pg_class and pg_extension.
const (
	relationCatalog  = 1259
	extensionCatalog = 3079
)

// address is an object's place in the source: a catalog and a row of it.
type address struct{ catalog, id uint32 }

// candidate is an object that a table might need.
type candidate struct {
	lcr.Object
	address address
	Body    string `json:"body"` // a function's text
}

// dependency is what an object depends on.
type dependency struct {
	reference
	IsPart bool `json:"part"` // the object comes and goes with it, as an index does with its table
}

// need is an object as one table needs it.
type need struct {
	address       address
	guessed, late bool
}

// graph holds what each object uses, its parts' uses included. An extension's members count for themselves.
type graph struct {
	objects  map[address]*candidate
	named    map[string][]*candidate
	partOf   map[address]address
	memberOf map[address]address // an extension
	uses     map[address][]address
	guesses  map[address][]address // remembers the answers of mentionedBy
}

func newGraph(candidates []entry[candidate], dependencies []entry[dependency]) *graph {
	g := &graph{
		objects:  make(map[address]*candidate, len(candidates)),
		named:    map[string][]*candidate{},
		partOf:   map[address]address{},
		memberOf: map[address]address{},
		uses:     map[address][]address{},
		guesses:  map[address][]address{},
	}
	for i := range candidates {
		c := &candidates[i].item
		c.address, c.ID = candidates[i].at, int64(candidates[i].at.id)
		g.objects[c.address] = c
		g.named[c.Name] = append(g.named[c.Name], c)
	}
	for _, d := range dependencies {
		switch on := d.item.address(); {
		case !d.item.IsPart:
		case on.catalog == extensionCatalog:
			g.memberOf[d.at] = on
		case g.unit(on) != d.at:
			g.partOf[d.at] = on
		}
	}
	for _, d := range dependencies {
		if from, on := g.unit(d.at), g.whole(d.item.address()); !d.item.IsPart && g.whole(from) != on && g.objects[on] != nil {
			g.uses[from] = append(g.uses[from], on)
		}
	}
	// A table's version is a hash of its definition, so the order must not be left to chance.
	for from, used := range g.uses {
		slices.SortFunc(used, g.compare)
		g.uses[from] = slices.Compact(used)
	}
	return g
}

func (g *graph) compare(a, b address) int {
	x, y := g.objects[a], g.objects[b]
	return cmp.Or(cmp.Compare(x.Schema, y.Schema), cmp.Compare(x.Name, y.Name),
		cmp.Compare(x.Arguments, y.Arguments), cmp.Compare(x.Kind, y.Kind), cmp.Compare(x.ID, y.ID))
}

// whole returns the object whose creation brings at into being.
func (g *graph) whole(at address) address {
	at = g.unit(at)
	if extension, isMember := g.memberOf[at]; isMember {
		return extension
	}
	return at
}

// unit is whole, but stops at an extension's member.
func (g *graph) unit(at address) address {
	for {
		owner, isPart := g.partOf[at]
		if !isPart {
			return at
		}
		at = owner
	}
}

// needsOf lists what a table needs, each object after those that it uses.
// Guesses come last: a function can be created before what its text mentions.
func (g *graph) needsOf(table address) []need {
	var needs []need
	// late has an entry for each object seen: whether it uses the table.
	late := map[address]bool{table: true}
	var visit func(at address, guessed bool)
	visit = func(at address, guessed bool) {
		if _, seen := late[at]; seen || g.objects[at] == nil {
			return
		}
		late[at] = false
		// Another table is not created from here, so what it uses does not matter.
		if g.objects[at].Kind != lcr.ObjectTable {
			for _, used := range g.uses[at] {
				visit(used, guessed)
				late[at] = late[at] || late[used]
			}
		}
		needs = append(needs, need{at, guessed, late[at]})
	}
	for _, used := range g.uses[table] {
		visit(used, false)
	}
	for i := 0; i < len(needs); i++ { //nolint:intrange // The list grows on the way.
		for _, mentioned := range g.mentionedBy(needs[i].address) {
			visit(mentioned, true)
		}
	}
	return needs
}

// mentionedBy guesses what a function uses from the names in its text.
func (g *graph) mentionedBy(function address) []address {
	mentioned, known := g.guesses[function]
	if known {
		return mentioned
	}
	caller := g.objects[function]
	for _, m := range mentions(caller.Body) {
		for _, c := range m.resolve(g.named[m.name], caller.Schema) {
			if whole := g.objects[g.whole(c.address)]; whole != nil && whole.Kind != lcr.ObjectTable {
				mentioned = append(mentioned, whole.address)
			}
		}
	}
	g.guesses[function] = mentioned
	return mentioned
}
