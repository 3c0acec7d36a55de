package rules

import (
	"slices"

	"github.com/millrace-db/millrace/internal/lcr"
)

// Screen turns one layout's changes into those that Kafka may hold. It is for one goroutine.
type Screen struct {
	// Stale says that it withholds values for want of the table's present definition.
	Stale bool

	layout  *lcr.Layout
	binding *Binding
}

// Knowledge is what capture knows of a table.
type Knowledge struct {
	Listing    *lcr.Listing // nil if the table is not listed
	Definition *lcr.Table   // nil if there is none
	// Outrun says that the definition may be newer than the rows.
	Outrun bool
	// Announced says that the listing's Past has every name up to the rows.
	Announced bool
}

// Screen returns the screen for a layout.
func (v *Veil) Screen(layout *lcr.Layout, known Knowledge) *Screen {
	s := &Screen{layout: layout}
	var d demand // Without a listing, the table may be a partition of any other.
	if known.Listing != nil {
		listing, def := *known.Listing, known.Definition
		if def != nil {
			listing = situate(listing, def)
			if known.Outrun {
				listing.Parents = known.Listing.Parents
			}
		}
		listing.Past, listing.Name = listing.Known(), layout.Name
		switch fits := def != nil && fits(layout, def); {
		case v.open(listing):
			d.all = true
		case fits && !known.Outrun:
			d = v.demand(listing, def)
		case fits || known.Outrun && known.Announced:
			if byNames := unnumbered(layout, listing.Past); byNames != nil {
				d = v.demand(listing, byNames)
			}
		default: // A hidden column may now bear any other's name.
			s.Stale = true
		}
	}
	r, fields := d.carry(layout.Name, layout.Fields)
	if s.binding = newBinding(r, ""); !r.idle() {
		s.layout = &lcr.Layout{ID: layout.ID, Name: layout.Name, Fields: fields}
	}
	return s
}

var noTransaction lcr.Transaction

// Change veils a change.
func (s *Screen) Change(change *lcr.Change) (lcr.Change, error) {
	out, _, err := s.binding.Apply(change, &noTransaction)
	out.Layout = s.layout
	return out, err
}

// fits reports whether a layout has exactly a definition's names, in order. It may lack the generated columns.
func fits(layout *lcr.Layout, def *lcr.Table) bool {
	fields := layout.Fields
	for _, column := range def.Columns {
		if len(fields) > 0 && fields[0].Name == column.Name {
			fields = fields[1:]
		} else if !column.Generated {
			return false
		}
	}
	return len(fields) == 0 && layout.Name == def.Name
}

// unnumbered stands in for the definition that a layout had, with each column as any that ever bore its name.
// It is nil if the past cannot account for the layout.
func unnumbered(layout *lcr.Layout, past lcr.Past) *lcr.Table {
	def := &lcr.Table{Name: layout.Name}
	var previous int32
	for _, field := range layout.Fields {
		var later []int32
		generated := false
		for _, name := range past.Columns {
			if name.Name == field.Name && name.Number > previous {
				later, generated = append(later, name.Number), generated || name.Generated
			}
		}
		if later == nil {
			return nil
		}
		previous, def.Columns = slices.Min(later), append(def.Columns, lcr.Column{Name: field.Name, Generated: generated})
	}
	return def
}
