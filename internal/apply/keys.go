package apply

import (
	"iter"

	"github.com/zeebo/xxh3"

	"github.com/millrace-db/millrace/internal/fold"
	"github.com/millrace-db/millrace/internal/lcr"
)

// Key is a row that a change touches. Targets store it, so its hash is part of their format.
// Two rows with one hash only make a transaction wait that need not have.
type Key struct {
	Table lcr.TableID
	Hash  int64 // of the key's values or, without a key, of the whole row
}

// wholeTable is the hash of a truncate, and of no row.
const wholeTable = 0

// Keys gives the old and new key of each change.
func Keys(changes []fold.Change) iter.Seq[Key] {
	return func(yield func(Key) bool) {
		for i := range changes {
			before, after := keysOf(&changes[i])
			if !yield(before) || after != before && !yield(after) {
				return
			}
		}
	}
}

// keysOf returns the same key twice unless the change moves its row.
func keysOf(change *fold.Change) (before, after Key) {
	switch change.Op {
	case lcr.Truncate:
		before = Key{change.Table.ID, wholeTable}
	case lcr.Insert:
		before = keyOf(change.Table, change.New, change.New)
	case lcr.Delete:
		before = keyOf(change.Table, change.Old, change.Old)
	default:
		return keyOf(change.Table, change.Old, change.Old), keyOf(change.Table, change.Old, change.New)
	}
	return before, before
}

// keyOf is the key of base after update.
func keyOf(table *fold.Table, base, update lcr.Row) Key {
	var hash uint64
	for column := 0; len(update) > 0; column++ {
		var was, is lcr.Value
		was, base = base.Next()
		if is, update = update.Next(); is.Kind() == lcr.Unchanged {
			is = was
		}
		if table.Identifies(column) {
			hash = xxh3.HashSeed(is, hash)
		}
	}
	return Key{table.ID, int64(hash | 1)}
}

// hold is the keys of some parked changes.
type hold struct {
	keys   map[Key]bool
	tables map[lcr.TableID]bool // those that have any
}

func newHold() hold { return hold{map[Key]bool{}, map[lcr.TableID]bool{}} }

func (h hold) add(keys iter.Seq[Key]) {
	for key := range keys {
		h.keys[key], h.tables[key.Table] = true, true
	}
}

// blocks reports whether a change must wait for the parked ones.
func (h hold) blocks(change *fold.Change) bool {
	if !h.tables[change.Table.ID] {
		return false
	}
	before, after := keysOf(change)
	return change.Op == lcr.Truncate || h.keys[before] || h.keys[after] || h.keys[Key{change.Table.ID, wholeTable}]
}
