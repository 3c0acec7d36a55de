package rules

import (
	"errors"
	"time"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/selection"
)

// ErrWithheld says that rows were written to Kafka without a column that the route needs.
var ErrWithheld = errors.New("it was kept out of Kafka under other rules")

// Set is a route's rules. The zero Set changes nothing.
type Set struct{ rules []Rule }

// NewSet returns a route's rules. Only a hash needs maskKey.
func NewSet(rules []Rule, maskKey string) (Set, error) { return Set{rules}, nil }

// Digest changes when the rules give a table other rows or another shape. It is empty if they leave it alone.
func (s Set) Digest(lcr.Listing) string { return "" }

// TargetName is a table's name on the target.
func (s Set) TargetName(listing lcr.Listing) lcr.Name { return listing.Name }

// Check plans every table of a route, and refuses what shows only across tables.
func (s Set) Check(listings []lcr.Listing, defs []lcr.Table, site string) error { return nil }

// Plan is what the rules make of one table.
type Plan struct{ Target *lcr.Table }

// Plan applies the rules to a table of the source site.
func (s Set) Plan(listing lcr.Listing, def *lcr.Table, site string) (*Plan, error) {
	if len(s.rules) > 0 {
		return nil, errors.New("rules are not supported yet")
	}
	return &Plan{def}, nil
}

// Reshaped reports whether the target's name or columns differ from the source's.
func (p *Plan) Reshaped() bool { return false }

// Binding turns one layout's changes into the target's. It is for one goroutine.
type Binding struct{ columns []int }

// Bind fits the plan to a layout. The error says how the layout departs from the definition.
func (p *Plan) Bind(layout *lcr.Layout) (*Binding, error) {
	columns, err := layout.Match(p.Target)
	return &Binding{columns}, err
}

// Apply returns the change that the target gets, if it gets one.
func (b *Binding) Apply(change *lcr.Change, txn *lcr.Transaction) (out lcr.Change, keep bool, err error) {
	out = *change
	out.Old, out.New = b.shape(out.Old), b.shape(out.New)
	return out, true, nil
}

func (b *Binding) shape(row lcr.Row) (kept lcr.Row) {
	for i, value := range row.Values(nil) {
		if b.columns[i] >= 0 {
			kept = append(kept, value...)
		}
	}
	return kept
}

// Loader turns a load's chunks into the target's. It is safe for concurrent use.
type Loader struct{}

// Loader fits the plan to a load that carries fields and was taken at that time.
func (p *Plan) Loader(fields []lcr.Field, at time.Time) (*Loader, error) { return &Loader{}, nil }

// Chunk returns the target's rows.
func (l *Loader) Chunk(chunk *lcr.Chunk) (*lcr.Chunk, error) { return chunk, nil }

// Audience is one route from a source.
type Audience struct {
	Tables selection.Set
	Rules  Set
}

// Veil keeps out of Kafka the values that no route needs. A nil Veil withholds nothing.
type Veil struct{}

// NewVeil returns the veil for all the routes from one source.
func NewVeil(routes []Audience) *Veil { return nil }

// Carrier turns a table's rows into those that Kafka may hold.
type Carrier struct{ Fields []lcr.Field }

// Load returns the carrier of a table's loaded rows.
func (v *Veil) Load(listing lcr.Listing, def *lcr.Table) (*Carrier, error) {
	c := &Carrier{}
	for _, column := range def.Written() {
		c.Fields = append(c.Fields, lcr.Field{Name: column.Name, TypeID: column.TypeID, Modifier: column.Modifier})
	}
	return c, nil
}

// Rows veils whole lines of COPY text.
func (c *Carrier) Rows(copyText []byte) []byte { return copyText }
