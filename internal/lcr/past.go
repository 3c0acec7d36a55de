package lcr

import "slices"

// Past is every name that a table and its columns have been seen under, the present ones included.
// Rules name things, so this is what keeps a mask on a column that is renamed.
type Past struct {
	Places  []Place      `json:"places,omitempty"`
	Columns []ColumnName `json:"columns,omitempty"`
	// Kin are the tables that are or were above it, at any height. Their names may be older than the table itself.
	Kin []Relative `json:"kin,omitempty"`
}

// Relative is the past of a table that another is a partition or an heir of.
type Relative struct {
	ID          TableID      `json:"id"`
	Partitioned bool         `json:"partitioned"`
	Places      []Place      `json:"places,omitempty"`
	Columns     []ColumnName `json:"columns,omitempty"`
}

// Past returns the relative's own names.
func (r Relative) Past() Past { return Past{Places: r.Places, Columns: r.Columns} }

func (p Past) relative(id TableID, partitioned bool) Relative {
	return Relative{ID: id, Partitioned: partitioned, Places: p.Places, Columns: p.Columns}
}

// Place is a table's name, with those of the partitioned tables above it.
type Place struct {
	Name    Name   `json:"name"`
	Parents []Name `json:"parents,omitempty"`
}

// ColumnName is a name that a column has had.
type ColumnName struct {
	Number    int32  `json:"number"`
	Name      string `json:"name"`
	Generated bool   `json:"generated"`
}

// PastOf returns the names of a definition.
func PastOf(table *Table) Past {
	place := Place{Name: table.Name}
	var kin []Relative
	for i, ancestor := range table.Ancestors {
		place.Parents, ancestor.Ancestors = append(place.Parents, ancestor.Name), table.Ancestors[i+1:]
		kin = append(kin, PastOf(&ancestor).relative(ancestor.ID, true))
	}
	past := Past{Places: []Place{place}, Kin: kin}
	for _, column := range table.Columns {
		past.Columns = append(past.Columns, ColumnName{column.Number, column.Name, column.Generated})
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
	p.Kin = slices.Clone(p.Kin)
	for _, relative := range later.Kin {
		if i := slices.IndexFunc(p.Kin, func(known Relative) bool { return known.ID == relative.ID }); i >= 0 {
			p.Kin[i] = p.Kin[i].Past().With(relative.Past()).relative(relative.ID, relative.Partitioned)
		} else {
			p.Kin = append(p.Kin, relative)
		}
	}
	return p
}
