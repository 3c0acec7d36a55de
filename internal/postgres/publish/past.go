package publish

import (
	"reflect"

	"github.com/millrace-db/millrace/internal/lcr"
)

// family is a table, and then all that it is a partition or an heir of, nearest first.
type family []struct {
	ID          lcr.TableID      `json:"id"`
	Partitioned bool             `json:"partitioned"`
	Name        lcr.Name         `json:"name"`
	Columns     []lcr.ColumnName `json:"columns"`
}

// past returns the names that the family has now.
func (f family) past() (past lcr.Past) {
	for i, member := range f {
		place := lcr.Place{Name: member.Name}
		for _, above := range f[i+1:] {
			if above.Partitioned {
				place.Parents = append(place.Parents, above.Name)
			}
		}
		if i == 0 {
			past.Places, past.Columns = []lcr.Place{place}, member.Columns
			continue
		}
		past = past.With(lcr.Past{Kin: []lcr.Relative{{ID: member.ID, Partitioned: member.Partitioned, Places: []lcr.Place{place}, Columns: member.Columns}}})
	}
	return past
}

// recallPasts gives each table every name that it has been seen under, and those that any has seen of its kin.
func recallPasts(tables []table) {
	var memory lcr.Memory
	for i := range tables {
		t := &tables[i]
		if t.Stored != nil {
			t.Past = t.Stored.Past
		}
		for _, a := range t.Announcements {
			t.Past = t.Past.With(a.Family.past())
		}
		t.Past = t.Past.With(t.Family.past())
		if len(t.Past.Kin) > 0 || !t.Dropped {
			memory.Note(t.named())
		}
	}
	for i := range tables {
		if t := &tables[i]; len(t.Past.Kin) > 0 {
			t.Past = memory.Recall(t.named(), nil)
		}
	}
}

// named is the table's listing, under a name that it has had even if it is gone.
func (t table) named() lcr.Listing {
	listing := t.listing()
	if t.Dropped {
		listing.Name, listing.Parents, listing.Removed = t.Past.Places[0].Name, t.Past.Places[0].Parents, true
	}
	return listing
}

func (t table) pastHasGrown() bool {
	return t.Stored == nil || !reflect.DeepEqual(t.Stored.Past.With(t.Past), t.Stored.Past)
}
