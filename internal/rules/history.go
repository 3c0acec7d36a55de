package rules

import (
	"slices"

	"github.com/millrace-db/millrace/internal/lcr"
)

// Covers reports whether the rule matches a table under any name that it, or a partitioned table above it, has had.
func (r *Rule) Covers(listing lcr.Listing) bool {
	return r.Table.Matches(listing) || slices.ContainsFunc(places(listing.Past), r.matches)
}

func (r *Rule) matches(place lcr.Place) bool {
	return r.Table.Matches(lcr.Listing{Name: place.Name, Parents: place.Parents})
}

// places lists where a table has been. The later ones say more about it.
func places(past lcr.Past) (all []lcr.Place) {
	for _, relative := range past.Kin {
		if relative.Partitioned {
			all = append(all, relative.Places...)
		}
	}
	return append(all, past.Places...)
}

func (s Set) matching(listing lcr.Listing) (matched []*Rule) {
	for i := range s.rules {
		if s.rules[i].Covers(listing) {
			matched = append(matched, &s.rules[i])
		}
	}
	return matched
}

// inherited lists the drops and masks of a table's parents by inheritance, whose readers see its rows.
func (s Set) inherited(listing lcr.Listing) (hides []Edit) {
	for i := range s.rules {
		rule := &s.rules[i]
		if slices.ContainsFunc(listing.Past.Kin, func(r lcr.Relative) bool { return !r.Partitioned && slices.ContainsFunc(r.Places, rule.matches) }) {
			hides = append(hides, slices.DeleteFunc(slices.Clone(rule.Edits), func(e Edit) bool { return e.Action == Rename })...)
		}
	}
	return hides
}

// situate returns the listing as of a definition, which it may lag behind or be ahead of.
func situate(listing lcr.Listing, def *lcr.Table) lcr.Listing {
	now := lcr.PastOf(def)
	listing.Past = listing.Known().With(now)
	listing.Name, listing.Parents = def.Name, now.Places[0].Parents
	for _, parent := range def.Inherits {
		listing.Past.Kin = append(listing.Past.Kin, lcr.Relative{Places: []lcr.Place{{Name: parent}}})
	}
	return listing
}

// history relates the names in rules to the columns of a definition.
type history struct {
	def *lcr.Table
	// bearers has every name that a column has had, with the present names of those that have not been dropped, earliest first.
	bearers map[string][]string
}

func newHistory(past lcr.Past, def *lcr.Table) *history {
	h := &history{def: def, bearers: map[string][]string{}}
	// A former parent's names lead to the present ones by way of those that the tables below it have had since.
	below := &history{def: def, bearers: map[string][]string{}}
	below.learn(past.Columns, def.Columns, below.present)
	for _, relative := range past.Kin {
		var columns []lcr.Column
		if i := slices.IndexFunc(def.Ancestors, func(t lcr.Table) bool { return t.ID == relative.ID }); i >= 0 {
			columns = def.Ancestors[i].Columns
		}
		h.learn(relative.Columns, columns, below.all)
		below.learn(relative.Columns, columns, below.all)
	}
	h.learn(past.Columns, def.Columns, h.present)
	return h
}

// learn follows names by number to columns. Where those are not known or not numbered,
// a column counts as all that guess returns for any of its names.
func (h *history) learn(names []lcr.ColumnName, columns []lcr.Column, guess func(name string) []string) {
	present := map[int32][]string{}
	for _, column := range columns {
		if column.Number != 0 {
			present[column.Number] = []string{column.Name}
		}
	}
	if len(present) == 0 {
		for _, name := range names {
			if name.Number != 0 {
				present[name.Number] = appendLast(present[name.Number], guess(name.Name))
			}
		}
	}
	for _, name := range names {
		h.bearers[name.Name] = appendLast(h.bearers[name.Name], present[name.Number])
	}
}

func (h *history) has(name string) bool { return indexOf(h.def.Columns, name) >= 0 }

// present returns the column that has a name now, if any.
func (h *history) present(name string) []string {
	if h.has(name) {
		return []string{name}
	}
	return nil
}

// appendLast appends more, and keeps only the last of each name.
func appendLast(names, more []string) []string {
	for _, name := range more {
		names = append(slices.DeleteFunc(names, func(other string) bool { return other == name }), name)
	}
	return names
}

// knows reports whether a column has or had this name.
func (h *history) knows(name string) bool {
	_, had := h.bearers[name]
	return had || h.has(name)
}

// all returns every column that has or had a name. The last is the one that it means.
func (h *history) all(name string) []string {
	if h.has(name) {
		return append(slices.Clip(h.bearers[name]), name)
	}
	return h.bearers[name]
}

// meant returns the column that has a name or else the last that had it, or "".
func (h *history) meant(name string) string {
	if all := h.all(name); len(all) > 0 {
		return all[len(all)-1]
	}
	return ""
}

func (h *history) generated(column string) bool {
	i := indexOf(h.def.Columns, column)
	return i >= 0 && h.def.Columns[i].Generated
}

// sketch guesses a table's columns from its past, given some that it is known to have.
func sketch(listing lcr.Listing, certain []string) *lcr.Table {
	latest := map[int32]int{}
	def := &lcr.Table{Name: listing.Name}
	for _, name := range listing.Past.Columns {
		if i, seen := latest[name.Number]; !seen {
			latest[name.Number], def.Columns = len(def.Columns), append(def.Columns, lcr.Column{Number: name.Number, Name: name.Name})
		} else if !slices.Contains(certain, def.Columns[i].Name) {
			def.Columns[i].Name = name.Name
		}
	}
	for _, name := range certain {
		if indexOf(def.Columns, name) < 0 {
			def.Columns = append(def.Columns, lcr.Column{Name: name})
		}
	}
	return def
}
