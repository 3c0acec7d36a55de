package rules

import (
	"cmp"
	"slices"
	"strings"

	"github.com/millrace-db/millrace/internal/lcr"
)

// fate is what becomes of one of the source's columns. The zero fate leaves it alone.
type fate struct {
	rename *Edit
	hide   *Edit // drops or masks it
}

func (f fate) is(action Action) bool { return f.hide != nil && f.hide.Action == action }

// fates is by the source's name for a column.
type fates map[string]fate

func (all fates) add(edit *Edit) error {
	f := all[edit.Column]
	slot := &f.hide
	if edit.Action == Rename {
		slot = &f.rename
	}
	other := *slot
	if other != nil && other.Action == edit.Action && other.Text == edit.Text {
		return nil
	}
	if other == nil && (edit.Action == Drop || f.is(Drop)) {
		other = cmp.Or(f.hide, f.rename)
	}
	if other != nil {
		return edit.Line.errorf("this contradicts what the rule at %s does with column %s", other.Line, lcr.Readable(edit.Column))
	}
	*slot = edit
	all[edit.Column] = f
	return nil
}

// name is a column's name on the target.
func (all fates) name(column string) string {
	if rename := all[column].rename; rename != nil {
		return rename.Text
	}
	return column
}

func (all fates) names(columns []string) []string {
	names := slices.Clone(columns)
	for i := range names {
		names[i] = all.name(names[i])
	}
	return names
}

// hider returns an edit that drops or masks one of the columns, or nil.
func (all fates) hider(columns []string) *Edit {
	for _, column := range columns {
		if hide := all[column].hide; hide != nil {
			return hide
		}
	}
	return nil
}

// choices is what the rules that match a table ask of it.
type choices struct {
	fates
	filters []*Filter
	adds    []Addition
}

func indexOf(columns []lcr.Column, name string) int {
	return slices.IndexFunc(columns, func(c lcr.Column) bool { return c.Name == name })
}

// choose combines the rules for a table. Of a wildcard rule, it skips each part whose columns the table lacks.
func (s Set) choose(listing lcr.Listing, def *lcr.Table) (*choices, error) {
	c := &choices{fates: fates{}}
	for _, rule := range s.matching(listing) {
		for i := range rule.Edits {
			edit := &rule.Edits[i]
			ok, err := applies(rule, edit.Line, def, []string{edit.Column}, edit.Action == Drop || edit.Action == Rename)
			if ok {
				err = c.add(edit)
			}
			if err != nil {
				return nil, err
			}
		}
		if where := rule.Where; where != nil {
			ok, err := applies(rule, where.Line, def, s.expressions[where.Condition].Columns(), false)
			if err != nil {
				return nil, err
			}
			if ok {
				c.filters = append(c.filters, where)
			}
		}
		for _, add := range rule.Adds {
			ok, err := applies(rule, add.Line, def, s.reads(add), false)
			if err != nil {
				return nil, err
			}
			if ok && !slices.ContainsFunc(c.adds, func(other Addition) bool { return s.describe(other) == s.describe(add) }) {
				c.adds = append(c.adds, add)
			}
		}
	}
	return c, nil
}

func (s Set) reads(add Addition) []string {
	if add.Content != Computed {
		return nil
	}
	return s.expressions[add.Text].Columns()
}

// applies reports whether the part of a rule that names these columns is meant for a table.
func applies(rule *Rule, line Line, def *lcr.Table, columns []string, orGenerated bool) (bool, error) {
	var missing []string
	for _, name := range columns {
		i := indexOf(def.Columns, name)
		if i < 0 {
			missing = append(missing, name)
		} else if def.Columns[i].Generated && !orGenerated {
			return false, line.errorf("column %s of %s is generated, so its values are not replicated: "+
				"drop it, or write the rule on the columns that it is computed from", lcr.Readable(name), def.Name)
		}
	}
	for _, name := range missing {
		// Even a wildcard must not pass over this: the column was surely meant.
		if i := slices.IndexFunc(def.Columns, func(c lcr.Column) bool { return strings.EqualFold(c.Name, name) }); i >= 0 {
			return false, line.errorf("%s has no column %s, but has %s: spell it as the source does, in an expression with double quotes",
				def.Name, lcr.Readable(name), lcr.Readable(def.Columns[i].Name))
		}
	}
	if len(missing) > 0 && (!rule.Wildcard || len(missing) < len(columns)) {
		return false, line.errorf("%s has no column %s: a rule names columns as the source does", def.Name, lcr.Readable(missing[0]))
	}
	return len(missing) == 0, nil
}
