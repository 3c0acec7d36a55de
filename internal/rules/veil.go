package rules

import (
	"slices"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/selection"
)

// Audience is one route from a source.
type Audience struct {
	Tables selection.Set
	Rules  Set
}

// Veil keeps out of Kafka the values that no route needs. A nil Veil withholds nothing.
//
// It fails closed: a value is carried only if some route is known to need it. A withheld column keeps
// its field, without values, so that a reader can tell it from one that the source has dropped.
type Veil struct{ routes []Audience }

// NewVeil returns the veil for all the routes from one source, or nil if none drops or masks a column.
func NewVeil(routes []Audience) *Veil {
	for _, route := range routes {
		if slices.ContainsFunc(route.Rules.rules, func(r Rule) bool { return r.hides() }) {
			return &Veil{routes}
		}
	}
	return nil
}

func (r *Rule) hides() bool {
	return slices.ContainsFunc(r.Edits, func(e Edit) bool { return e.Action != Rename })
}

// open reports whether some route takes all of a table's columns, whatever they are.
func (v *Veil) open(listing lcr.Listing) bool {
	return v == nil || slices.ContainsFunc(v.routes, func(route Audience) bool {
		return route.Tables.Matches(listing) && !slices.ContainsFunc(route.Rules.matching(listing), (*Rule).hides) && route.Rules.inherited(listing) == nil
	})
}

// demand is what the routes need of a table. The zero demand needs nothing.
type demand struct {
	all    bool
	raw    map[string]bool
	hashes map[string][]*maskKey
	// hidden are the columns that every route is known to drop or mask.
	hidden map[string]bool
}

// demand is for a listing that is situated at def.
func (v *Veil) demand(listing lcr.Listing, def *lcr.Table) demand {
	if v.open(listing) {
		return demand{all: true}
	}
	d := demand{raw: map[string]bool{}, hashes: map[string][]*maskKey{}, hidden: map[string]bool{}}
	var choosers []*chooser
	for _, route := range v.routes {
		if !route.Tables.Matches(listing) {
			continue
		}
		// A route whose edits do not fit the table needs nothing: it stops, and says why.
		c := route.Rules.newChooser(listing, def)
		if choosers = append(choosers, c); c.edits() == nil {
			_ = c.formulas() // It stops for those too, but they hide nothing.
			d.add(c)
		}
	}
	for _, column := range def.Columns {
		d.hidden[column.Name] = choosers != nil && !slices.ContainsFunc(choosers, func(c *chooser) bool { return c.fates[column.Name].hide == nil })
	}
	return d
}

// add leaves out generated columns, which no target is sent and which may reveal the others.
func (d demand) add(c *chooser) {
	for _, column := range c.def.Written() {
		keys := d.hashes[column.Name]
		switch f := c.fates[column.Name]; {
		case f.hide == nil:
			d.raw[column.Name] = true
		case f.is(MaskHash) && !slices.ContainsFunc(keys, func(k *maskKey) bool { return k.id == c.key.id }):
			d.hashes[column.Name] = append(keys, c.key)
		}
	}
	for _, columns := range c.reads {
		for _, column := range columns {
			d.raw[column] = true
		}
	}
}

func (d demand) takes(column string) bool { return d.all || d.raw[column] }

// carry returns the recipe that veils rows with these fields, and the fields that they then have.
func (d demand) carry(table lcr.Name, fields []lcr.Field) (*recipe, []lcr.Field) {
	r := &recipe{table: table, width: len(fields)}
	var carried []lcr.Field
	for i, field := range fields {
		emit := func(s step, veil string) {
			s.field, field.Veil = i, veil
			r.steps, carried = append(r.steps, s), append(carried, field)
		}
		switch keys := d.hashes[field.Name]; {
		case d.takes(field.Name):
			emit(step{how: copied}, "")
		case len(keys) == 0:
			emit(step{how: fixed, value: unchanged}, lcr.VeilWithheld)
		default:
			for _, key := range keys {
				emit(step{how: hashed, key: key}, key.veil())
			}
		}
	}
	return r, carried
}

// Carrier turns a table's loaded rows into those that Kafka may hold. It is safe for concurrent use.
type Carrier struct {
	Table  *lcr.Table // the definition that Kafka may hold
	Fields []lcr.Field
	recipe *recipe
}

// Load returns the carrier of a table's loaded rows. Rules that do not fit
// the table are no error here, where they would stop the other routes' loads.
func (v *Veil) Load(listing lcr.Listing, def *lcr.Table) (*Carrier, error) {
	var fields []lcr.Field
	for _, column := range def.Written() {
		fields = append(fields, lcr.Field{Name: column.Name, TypeID: column.TypeID, Modifier: column.Modifier})
	}
	d := v.demand(situate(listing, def), def)
	c := &Carrier{Table: new(d.definition(*def))}
	c.recipe, c.Fields = d.carry(def.Name, fields)
	return c, nil
}

// Rows veils whole lines of COPY text. It returns its argument if nothing is withheld.
func (c *Carrier) Rows(copyText []byte) []byte {
	if c.recipe.idle() {
		return copyText
	}
	out, _, err := newMachine(c.recipe).copyText(copyText)
	if err != nil {
		// Only a row of another width fails. One too wide for any reader stands in for it and the rest.
		out = appendLine(out, make([]cell, len(c.Fields)+1))
	}
	return out
}
