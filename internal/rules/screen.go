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

// Screen returns the screen for a layout. listing and def are nil where they are not known.
func (v *Veil) Screen(layout *lcr.Layout, listing *lcr.Listing, def *lcr.Table) *Screen {
	s := &Screen{layout: layout}
	var d demand // Without a listing, the table may be a partition of any other.
	if listing != nil {
		d = v.demand(*listing, layout.Name, def)
	}
	inLayout := func(name string) bool {
		return slices.ContainsFunc(layout.Fields, func(f lcr.Field) bool { return f.Name == name })
	}
	switch {
	case d.all || listing == nil || listing.Name != layout.Name:
	case def == nil:
		s.Stale = true
	case slices.ContainsFunc(def.Written(), func(c lcr.Column) bool { return !d.raw[c.Name] && !inLayout(c.Name) }):
		d = demand{} // A withheld column may now bear any other's name.
	default:
		s.Stale = slices.ContainsFunc(layout.Fields, func(f lcr.Field) bool { return indexOf(def.Columns, f.Name) < 0 })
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
