package ddl

import (
	"slices"

	"github.com/millrace-db/millrace/internal/lcr"
)

// setsExpressions is the first version that can change a generated column's expression.
const setsExpressions = 17

// fate is what becomes of a column on the target.
type fate int

const (
	follow fate = iota // it is one of Next's
	add
	drop
	keep // the source has dropped it, and its values stay
)

// column is one column in each of its states. Those in which it does not exist are zero.
type column struct {
	old, next   lcr.Column
	first, live lcr.Column
	fate        fate
	retyped     bool
	recomputed  bool // it is generated, and its expression has to be set anew
}

func (c column) onTarget() bool { return c.live.Name != "" }

func (c column) inNext() bool { return c.next.Name != "" }

func columnNamed(columns []lcr.Column, name string) lcr.Column {
	return find(columns, func(c lcr.Column) bool { return c.Name == name })
}

func columnNumbered(columns []lcr.Column, number int32) lcr.Column {
	return find(columns, func(c lcr.Column) bool { return c.Number == number })
}

// find returns the first item that matches, or else a zero one.
func find[T any](items []T, matches func(T) bool) (item T) {
	if i := slices.IndexFunc(items, matches); i >= 0 {
		item = items[i]
	}
	return item
}

func pairColumns(old, next *lcr.Table) pairing[lcr.Column] {
	// Numbers mean nothing between a table and another that has replaced it.
	numbered := func(a, b lcr.Column) bool { return old.ID == next.ID && a.Number != 0 && b.Number != 0 }
	return pairUp(old.Columns, next.Columns,
		func(a, b lcr.Column) bool { return numbered(a, b) && a.Number == b.Number },
		func(a, b lcr.Column) bool { return !numbered(a, b) && a.Name == b.Name })
}

// presentNames says what Old's columns are called on the target, where a partition has followed its root.
// It also lists the columns that the root has gained since.
func (r *reshaping) presentNames() (names map[string]string, gained []lcr.Column) {
	names = map[string]string{}
	for _, c := range r.Old.Columns {
		names[c.Name] = c.Name
	}
	if r.Root == nil || len(r.Old.Ancestors) == 0 || r.first.parent() == 0 {
		return names, nil
	}
	since := pairColumns(&r.Old.Ancestors[len(r.Old.Ancestors)-1], r.Root)
	for _, c := range since.dropped {
		names[c.Name] = ""
	}
	for _, c := range since.kept {
		names[c.old.Name] = c.next.Name
	}
	return names, since.added
}

// planColumns decides each column's fate. Those that are not listed are the user's.
func (r *reshaping) planColumns() {
	names, gained := r.presentNames()
	unclaimed := slices.Clone(r.first.Columns)
	claim := func(name string) lcr.Column {
		c := columnNamed(unclaimed, name)
		unclaimed = slices.DeleteFunc(unclaimed, func(other lcr.Column) bool { return other.Name == name })
		return c
	}
	pairs := pairColumns(r.Old, r.Next)
	for _, next := range r.Next.Columns {
		old := find(pairs.kept, func(p pair[lcr.Column]) bool { return p.next.Name == next.Name }).old
		r.columns = append(r.columns, column{old: old, next: next, first: claim(names[old.Name])})
	}
	for _, old := range pairs.dropped {
		c := column{old: old, first: claim(names[old.Name]), fate: drop}
		if slices.Contains(r.Spared, old.Number) && !c.first.Virtual {
			c.fate = keep
		}
		r.columns = append(r.columns, c)
	}
	for _, name := range r.Kept {
		r.columns = append(r.columns, column{first: claim(name), fate: keep})
	}
	for i, c := range r.columns[:len(r.Next.Columns)] {
		if c.first.Name != "" {
			continue
		}
		// Only a load may take over a column that the user has prepared, since that replaces its values.
		if old := columnNamed(gained, c.next.Name); old.Name != "" || r.Reload && !r.Created || c.old.Name != "" {
			r.columns[i].first = claim(c.next.Name)
			if old.Name != "" {
				r.columns[i].old = old
			}
		}
	}
	for _, old := range gained {
		r.columns = append(r.columns, column{first: claim(old.Name), fate: drop})
	}
	for i := range r.Next.Columns {
		c := &r.columns[i]
		if c.first.Name != "" {
			c.retyped = r.changesType(*c)
		} else if r.Created || c.old.Name == "" {
			c.fate = add
		}
	}
	r.planExpressions()
}

// changesType goes by the source's ids where it has them, since a type's name may have changed, or passed to another.
func (r *reshaping) changesType(c column) bool {
	changed := c.old.Type != c.next.Type
	if c.old.TypeID != 0 && c.next.TypeID != 0 {
		changed = c.old.TypeID != c.next.TypeID || c.old.Modifier != c.next.Modifier
	}
	// The user may have chosen a type of their own that will still do.
	chosen := c.first.Type != c.old.Type && (c.next.Number == 0 || r.Holds(c.first.Type, c.next.Type)) && (!r.Created || !r.Reload)
	return changed && c.first.Type != c.next.Type && !chosen || c.old.Collation != c.next.Collation && c.first.Collation != c.next.Collation
}

// planExpressions replaces the generated columns that cannot be changed in place.
func (r *reshaping) planExpressions() {
	oldNames := r.newNames(func(c column) string { return c.old.Name })
	firstNames := r.newNames(func(c column) string { return c.first.Name })
	for i, c := range r.columns[:len(r.Next.Columns)] {
		if c.first.Name == "" || !r.Created && c.first.Generated != c.old.Generated {
			continue
		}
		next := spell(c.next.Expression, nil)
		outdated := c.first.Generated && c.next.Generated && (r.readsChanging(c.first.Expression) ||
			spell(c.first.Expression, firstNames) != next && spell(c.old.Expression, oldNames) != next)
		if outdated && !r.atLeast(setsExpressions) || c.first.Virtual != c.next.Virtual || c.next.Generated && !c.first.Generated {
			r.columns[i] = column{next: c.next, fate: add}
			r.columns = append(r.columns, column{old: c.old, first: c.first, fate: drop})
		} else {
			r.columns[i].recomputed = outdated
		}
	}
}

// readsChanging reports whether an expression of the target's has a column that goes or gets another type.
func (r *reshaping) readsChanging(expression string) bool {
	return slices.ContainsFunc(r.columns, func(c column) bool {
		return (c.retyped || c.fate == drop) && c.first.Name != "" && reads(expression, c.first.Name)
	})
}

func reads(expression, column string) bool {
	return spell(expression, map[string]string{column: ""}) != spell(expression, nil)
}

// newNames maps the columns' names in one state to those in Next, or to "" if Next lacks them.
func (r *reshaping) newNames(name func(column) string) map[string]string {
	names := map[string]string{}
	for _, c := range r.columns {
		names[name(c)] = c.next.Name
	}
	return names
}

// locateColumns finds each column in the latest survey.
func (r *reshaping) locateColumns() {
	for i, c := range r.columns {
		r.columns[i].live = columnNumbered(r.live.Columns, c.first.Number)
		if c.inNext() && !r.columns[i].onTarget() {
			// A column that was there from the first is another's, whatever its name.
			if added := columnNamed(r.live.Columns, c.next.Name); r.attached || columnNumbered(r.first.Columns, added.Number).Name == "" {
				r.columns[i].live = added
			}
		}
	}
}

// due reports whether a column's setting is to be made Next's: the source has changed it, or an earlier step has.
func due[T comparable](r *reshaping, c column, setting func(lcr.Column) T) bool {
	return c.inNext() && c.onTarget() && setting(c.live) != setting(c.next) &&
		(r.exact || c.fate == add || setting(c.old) != setting(c.next) || setting(c.first) != setting(c.live))
}
