package lcr

import "slices"

// Past is every name that a table and its columns have been seen under, the present ones included.
// Rules name things, so this is what keeps a mask on a column that is renamed.
type Past struct {
	Places  []Place      `json:"places,omitempty"`
	Columns []ColumnName `json:"columns,omitempty"`
}

// Place is a table's name, with those of the partitioned tables above it.
type Place struct {
	Name    Name   `json:"name"`
	Parents []Name `json:"parents,omitempty"`
}

// ColumnName is a name that a column has had.
type ColumnName struct {
	Number int32  `json:"number"`
	Name   string `json:"name"`
}

// PastOf returns the names of a definition.
func PastOf(table *Table) Past {
	place := Place{Name: table.Name}
	for _, ancestor := range table.Ancestors {
		place.Parents = append(place.Parents, ancestor.Name)
	}
	past := Past{Places: []Place{place}}
	for _, column := range table.Columns {
		past.Columns = append(past.Columns, ColumnName{column.Number, column.Name})
	}
	return past
}

// With returns p followed by what only later has. It changes neither.
func (p Past) With(later Past) Past {
	p.Places, p.Columns = slices.Clip(p.Places), slices.Clip(p.Columns)
	for _, place := range later.Places {
		if !slices.ContainsFunc(p.Places, func(known Place) bool { return known.Name == place.Name && slices.Equal(known.Parents, place.Parents) }) {
			p.Places = append(p.Places, place)
		}
	}
	for _, column := range later.Columns {
		if !slices.Contains(p.Columns, column) {
			p.Columns = append(p.Columns, column)
		}
	}
	return p
}
