package lcr

import (
	"slices"
	"sync"
)

// Memory pools the pasts of a source's tables, so that a new partition or heir learns what its
// parents were once called. The zero Memory is empty. It is safe for concurrent use.
type Memory struct {
	mu    sync.Mutex
	pasts map[TableID]Past
	named map[Name]TableID // the last to be noted under each name
}

// Note remembers a listing's names.
func (m *Memory) Note(listing Listing) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.note(listing)
}

func (m *Memory) note(listing Listing) {
	if m.pasts == nil {
		m.pasts, m.named = map[TableID]Past{}, map[Name]TableID{}
	}
	m.pasts[listing.ID] = m.pasts[listing.ID].With(listing.Known())
	for _, relative := range listing.Past.Kin {
		m.pasts[relative.ID] = m.pasts[relative.ID].With(relative.Past())
	}
	for _, table := range listing.Lineage() {
		if !listing.Removed && table.ID != 0 {
			m.named[table.Name] = table.ID
		}
	}
}

// Recall notes a table as it now is, and returns its whole past. Its definition may be nil.
func (m *Memory) Recall(listing Listing, definition *Table) Past {
	m.mu.Lock()
	defer m.mu.Unlock()
	var parents []Name
	if definition != nil {
		listing.Past, parents = listing.Past.With(PastOf(definition)), definition.Inherits
	}
	for _, name := range parents {
		if id, found := m.named[name]; found && id != listing.ID {
			listing.Past = listing.Past.With(Past{Kin: append([]Relative{{ID: id}}, m.pasts[id].Kin...)})
		}
	}
	m.note(listing)
	var above Past
	for _, relative := range listing.Past.Kin {
		above.Kin = append(above.Kin, m.pasts[relative.ID].relative(relative.ID, relative.Partitioned))
	}
	m.pasts[listing.ID] = m.pasts[listing.ID].With(above)
	return m.pasts[listing.ID]
}

// Named returns what is known of the table with that name. A nil Memory knows nothing.
func (m *Memory) Named(name Name) Listing {
	listing := Listing{Name: name}
	if m != nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		listing.ID = m.named[name]
		listing.Past = m.pasts[listing.ID]
	}
	return listing
}

// Known returns the listing's Past with its present name.
func (l Listing) Known() Past {
	return l.Past.With(Past{Places: []Place{{Name: l.Name, Parents: l.Parents}}})
}

// Lineage returns the table and then the partitioned tables above it, each with what its Past says of them.
func (l Listing) Lineage() []Listing {
	tables := make([]Listing, 1+len(l.Parents))
	tables[0] = l
	var kin []Relative
	for i, name := range slices.Backward(l.Parents) {
		parent := Listing{Name: name, Parents: l.Parents[i+1:], Past: Past{Kin: kin}}
		found := -1
		for j, relative := range l.Past.Kin {
			// Of two that have had the name, the later is the likelier.
			if relative.Partitioned && slices.ContainsFunc(relative.Places, func(p Place) bool { return p.Name == name && slices.Equal(p.Parents, parent.Parents) }) {
				found = j
			}
		}
		if found >= 0 {
			relative := l.Past.Kin[found]
			parent.ID, parent.Past.Places, parent.Past.Columns = relative.ID, relative.Places, relative.Columns
			kin = append(slices.Clip(kin), relative)
		}
		tables[i+1] = parent
	}
	return tables
}
