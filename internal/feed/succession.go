package feed

import (
	"slices"

	"github.com/millrace-db/millrace/internal/feed/envelope"
	"github.com/millrace-db/millrace/internal/lcr"
)

// succession is what the records of one shape are good for under the next.
type succession int

const (
	// sameRows still give the table's rows, provided that those are null in any new column.
	sameRows succession = iota
	// sameKeys have to be written again, each over its old key.
	sameKeys
	// nothingKept have to be deleted.
	nothingKept
)

// succeed judges the records of old, some of which also have the retired columns. It does no I/O.
func succeed(old, next *lcr.Table, retired []string, options envelope.Options) (succession, error) {
	surviving := *old
	surviving.Columns = slices.DeleteFunc(slices.Clone(old.Columns), func(c lcr.Column) bool {
		return dropped(c, next) && !slices.Contains(old.Key, c.Name)
	})
	was, err := envelope.New(&surviving, options)
	if err != nil {
		return nothingKept, err
	}
	is, err := envelope.New(next, options)
	if err != nil {
		return nothingKept, err
	}
	retired = slices.Concat(retired, droppedNames(old, next))
	revived := slices.ContainsFunc(next.Written(), func(c lcr.Column) bool { return slices.Contains(retired, c.Name) })
	switch {
	case is.Follows(was) && !revived && !respelled(old, next):
		return sameRows, nil
	case is.Keyed() && is.KeySchema() == was.KeySchema():
		return sameKeys, nil
	}
	return nothingKept, nil
}

// orRewritten is the most that is kept of records that cannot be trusted to give the rows.
func (s succession) orRewritten(keyed bool) succession {
	if keyed {
		return max(s, sameKeys)
	}
	return nothingKept
}

func dropped(column lcr.Column, next *lcr.Table) bool {
	return !slices.ContainsFunc(next.Columns, func(c lcr.Column) bool {
		return c.Number == column.Number && (c.Number != 0 || c.Name == column.Name)
	})
}

func droppedNames(old, next *lcr.Table) (names []string) {
	for _, column := range old.Written() {
		if dropped(column, next) {
			names = append(names, column.Name)
		}
	}
	return names
}

// respelled reports whether values that nobody changed now have another text, as after renaming an enum's label.
func respelled(old, next *lcr.Table) bool {
	return slices.ContainsFunc(old.Needs, func(was lcr.Object) bool {
		at := slices.IndexFunc(next.Needs, func(o lcr.Object) bool { return o.ID == was.ID && o.Kind == was.Kind })
		if at < 0 {
			return false
		}
		is := next.Needs[at]
		return slices.ContainsFunc(was.Labels, func(label string) bool { return !slices.Contains(is.Labels, label) }) ||
			!slices.EqualFunc(was.Fields, is.Fields, func(a, b lcr.Column) bool { return a.Number == b.Number })
	})
}
