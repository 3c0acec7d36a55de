package lcr

import (
	"fmt"
	"slices"
)

// Layout is the columns of a table's changes at one point of the log.
type Layout struct {
	ID     TableID `json:"id"`
	Name   Name    `json:"name"`
	Fields []Field `json:"fields,omitempty"`

	encoded []byte // kept from the first batch that carried it
}

// Field is one value of each row of a Layout.
type Field struct {
	Name     string `json:"name"`
	TypeID   int64  `json:"type_id"`
	Modifier int32  `json:"modifier"`
	InOld    bool   `json:"in_old"` // old rows carry this value
	// Veil is empty for the column's own value. Otherwise it says what stands in for
	// it: VeilWithheld, or VeilHash and a key's id. A column may have several hashes.
	Veil string `json:"veil"`
}

// What Field.Veil can be, or start with.
const (
	VeilWithheld = "withheld"
	VeilHash     = "hash:"
)

// Match returns, for each field, its index in table.Written(), or -1 for a
// generated column. The error says how the layout departs from the definition.
func (l *Layout) Match(table *Table) ([]int, error) {
	if l.Name != table.Name {
		return nil, fmt.Errorf("it was renamed to %s", l.Name)
	}
	written := table.Written()
	indexes := make([]int, len(l.Fields))
	for i, field := range l.Fields {
		named := func(c Column) bool { return c.Name == field.Name }
		if !slices.ContainsFunc(table.Columns, named) {
			return nil, fmt.Errorf("it has a new column %q", field.Name)
		}
		if indexes[i] = slices.IndexFunc(written, named); indexes[i] < 0 {
			continue
		}
		if column := written[indexes[i]]; column.TypeID != field.TypeID || column.Modifier != field.Modifier {
			return nil, fmt.Errorf("its column %q has another type", field.Name)
		}
		if !field.InOld && (len(table.Key) == 0 || slices.Contains(table.Key, field.Name)) {
			return nil, fmt.Errorf("its old rows no longer carry column %q", field.Name)
		}
	}
	previous := -1
	for i, column := range written {
		at := slices.Index(indexes, i)
		if at <= previous {
			return nil, fmt.Errorf("its column %q was dropped", column.Name)
		}
		previous = at
	}
	return indexes, nil
}
