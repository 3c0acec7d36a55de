package fold

import "github.com/millrace-db/millrace/internal/lcr"

// multiset folds a table without a key: rows come and go whole, and equal rows cancel.
type multiset struct {
	arena      *arena
	came, went []lcr.Row

	strict     bool
	cameBefore []int // for each of went, how many had come before it
}

func (m *multiset) add(change *Change) {
	if change.Op != lcr.Insert {
		m.went = append(m.went, change.Old)
		if m.strict {
			m.cameBefore = append(m.cameBefore, len(m.came))
		}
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
	if m.strict {
		m.finishInOrder(net)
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

// finishInOrder lets a row cancel only one that came before it, so any other must be found in the target.
func (m *multiset) finishInOrder(net *Net) {
	spare := make(map[string]int, len(m.came))
	counted := 0
	countUpTo := func(n int) {
		for ; counted < n; counted++ {
			spare[view(m.came[counted])]++
		}
	}
	for i, row := range m.went {
		if countUpTo(m.cameBefore[i]); spare[view(row)] > 0 {
			spare[view(row)]--
			net.Passing = append(net.Passing, Update{Old: row, New: row})
		} else {
			net.Deletes = append(net.Deletes, row)
		}
	}
	countUpTo(len(m.came))
	for _, row := range m.came {
		if spare[view(row)] > 0 {
			spare[view(row)]--
			net.Inserts = append(net.Inserts, row)
		}
	}
}
