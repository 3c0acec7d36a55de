package rules

import (
	"slices"
	"strings"

	"github.com/millrace-db/millrace/internal/lcr"
)

// choices is what the rules that match a table ask of it.
type choices struct {
	fates
	filters []*Filter
	adds    []Addition
	// reads has, by an expression's text, the present names of its columns.
	reads map[string][]string
}

func indexOf(columns []lcr.Column, name string) int {
	return slices.IndexFunc(columns, func(c lcr.Column) bool { return c.Name == name })
}

// chooser combines the rules for one table.
type chooser struct {
	Set
	*history
	choices
	listing lcr.Listing
}

func (s Set) newChooser(listing lcr.Listing, def *lcr.Table) *chooser {
	return &chooser{s, newHistory(listing.Past, def), choices{fates: fates{}, reads: map[string][]string{}}, listing}
}

// choose combines the rules for a listing that is situated at def.
func (s Set) choose(listing lcr.Listing, def *lcr.Table) (*choices, error) {
	c := s.newChooser(listing, def)
	if err := c.edits(); err != nil {
		return nil, err
	}
	return &c.choices, c.formulas()
}

// edits settles the fates.
func (c *chooser) edits() (err error) {
	var edits []Edit
	for _, rule := range c.matching(c.listing) {
		for _, edit := range rule.Edits {
			switch edits = append(edits, edit); {
			case !c.knows(edit.Column):
				err = c.lacks(rule, edit.Line, edit.Column, true)
			case !c.has(edit.Column) || !rule.Table.Matches(c.listing):
			case c.generated(edit.Column) && edit.Action != Drop && edit.Action != Rename:
				err = c.unreplicated(edit.Line, edit.Column)
			default:
				err = c.add(&edit)
			}
			if err != nil {
				return err
			}
		}
	}
	inherited := fates{}
	c.spread(c.inherited(c.listing), inherited)
	c.spread(edits, c.fates)
	for _, column := range c.def.Columns {
		switch own, hide := c.fates[column.Name].hide, inherited[column.Name].hide; {
		case hide == nil:
		case own == nil:
			c.merge(column.Name, *hide)
		case own.Action != hide.Action:
			return own.Line.errorf("%s inherits column %s, which the rule at %s hides in another way: make the two agree",
				c.def.Name, lcr.Readable(column.Name), hide.Line)
		}
	}
	return nil
}

// spread has a rename hold for the column that its name means, and a hide for every column that has had the name.
func (c *chooser) spread(edits []Edit, into fates) {
	for _, edit := range edits {
		for _, column := range c.all(edit.Column) {
			switch {
			case edit.Action == Rename && column != c.meant(edit.Column):
			case edit.Action != Rename && c.generated(column): // A target would compute it, whatever the mask.
				into.merge(column, Edit{Line: edit.Line, Action: Drop})
			default:
				into.merge(column, edit)
			}
		}
	}
}

// formulas settles the filters and additions.
func (c *chooser) formulas() error {
	for _, rule := range c.matching(c.listing) {
		if where := rule.Where; where != nil {
			if ok, err := c.resolve(rule, where.Line, where.Condition); err != nil {
				return err
			} else if ok {
				c.filters = append(c.filters, where)
			}
		}
		for _, add := range rule.Adds {
			if add.Content == Computed {
				if ok, err := c.resolve(rule, add.Line, add.Text); err != nil {
					return err
				} else if !ok {
					continue
				}
			}
			if !slices.ContainsFunc(c.adds, func(other Addition) bool { return c.describe(other) == c.describe(add) }) {
				c.adds = append(c.adds, add)
			}
		}
	}
	return nil
}

// resolve finds the columns of an expression, and reports whether it is meant for the table.
func (c *chooser) resolve(rule *Rule, line Line, text string) (bool, error) {
	var columns, missing []string
	for _, name := range c.expressions[text].Columns() {
		switch column := c.meant(name); {
		case column == "" && c.knows(name):
			return false, line.errorf("the rule reads column %s of %s, which the source has dropped: "+
				"change the rule to do without it, or leave the table out of the route", lcr.Readable(name), c.def.Name)
		case column == "":
			missing = append(missing, name)
		case c.generated(column):
			return false, c.unreplicated(line, column)
		default:
			columns = append(columns, column)
		}
	}
	for _, name := range missing {
		if err := c.lacks(rule, line, name, columns == nil); err != nil {
			return false, err
		}
	}
	if missing == nil {
		c.reads[text] = columns
	}
	return missing == nil, nil
}

// lacks is the error for a column that the table never had. A part that is skippable has
// none if its rule is written for other tables too: by a wildcard, or by the table's former name.
func (c *chooser) lacks(rule *Rule, line Line, name string, skippable bool) error {
	// Even a wildcard must not pass over this: the column was surely meant.
	if i := slices.IndexFunc(c.def.Columns, func(c lcr.Column) bool { return strings.EqualFold(c.Name, name) }); i >= 0 {
		return line.errorf("%s has no column %s, but has %s: spell it as the source does, in an expression with double quotes",
			c.def.Name, lcr.Readable(name), lcr.Readable(c.def.Columns[i].Name))
	}
	if skippable && (rule.Wildcard || !rule.Table.Matches(c.listing)) {
		return nil
	}
	return line.errorf("%s has no column %s: a rule names columns as the source does", c.def.Name, lcr.Readable(name))
}

func (c *chooser) unreplicated(line Line, column string) error {
	return line.errorf("column %s of %s is generated, so its values are not replicated: "+
		"drop it, or write the rule on the columns that it is computed from", lcr.Readable(column), c.def.Name)
}
