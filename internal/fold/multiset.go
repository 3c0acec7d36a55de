package fold

import "github.com/millrace-db/millrace/internal/lcr"

// multiset folds a table without a key: rows come and go whole, and equal rows cancel.
type multiset struct {
	arena      *arena
	came, went []lcr.Row
}

func (m *multiset) add(change *Change) {
	if change.Op != lcr.Insert {
		m.went = append(m.went, change.Old)
	}
	switch change.Op {
	case lcr.Insert:
		m.came = append(m.came, change.New)
	case lcr.Update:
		m.came = append(m.came, m.arena.merge(change.Old, change.New))
	}
}

func (m *multiset) finish(net *Net) {
	if len(m.went) == 0 {
		net.Inserts = m.came
		return
	}
	owed := make(map[string]int, len(m.went))
	for _, row := range m.went {
		owed[view(row)]++
	}
	for _, row := range m.came {
		if owed[view(row)] > 0 {
			owed[view(row)]--
		} else {
			net.Inserts = append(net.Inserts, row)
		}
	}
	for _, row := range m.went {
		if owed[view(row)] > 0 {
			owed[view(row)]--
			net.Deletes = append(net.Deletes, row)
		}
	}
}
