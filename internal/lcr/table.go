package lcr

// Table is a table's definition at one point of the source's log.
type Table struct {
	ID      TableID  `json:"id"`
	Name    Name     `json:"name"`
	Columns []Column `json:"columns,omitempty"`
	// Key names the columns that identify a row at every moment and that every
	// old row carries. A table without them is a multiset of whole rows.
	Key []string `json:"key,omitempty"`
}

// Column is one column of a Table.
type Column struct {
	Name      string `json:"name"`
	Type      string `json:"type"`      // in the source's dialect, with its modifier
	TypeID    int64  `json:"type_id"`   // the source's identifier for Type
	Modifier  int32  `json:"modifier"`  // the source's code for length, precision and scale
	Generated bool   `json:"generated"` // computed from the others, so never written
}

// Written returns the columns whose values are replicated, in the order of a loaded row.
func (t *Table) Written() []Column {
	written := make([]Column, 0, len(t.Columns))
	for _, column := range t.Columns {
		if !column.Generated {
			written = append(written, column)
		}
	}
	return written
}
