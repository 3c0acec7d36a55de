package fold

import (
	"unsafe"

	"github.com/millrace-db/millrace/internal/lcr"
)

const largestBlock = 64 << 10

// arena hands out memory for many short rows with few allocations.
type arena struct {
	free  []byte
	block int
}

// reserve returns an empty row with room for size bytes, to be filled and given to keep.
func (a *arena) reserve(size int) lcr.Row {
	if cap(a.free) < size {
		a.block = min(2*a.block+256, largestBlock)
		a.free = make([]byte, 0, max(size, a.block))
	}
	return a.free
}

func (a *arena) keep(row lcr.Row) lcr.Row {
	a.free = row[len(row):]
	return row[:len(row):len(row)]
}

func (a *arena) merge(base, update lcr.Row) lcr.Row {
	return a.keep(a.reserve(len(base)+len(update)).AppendMerged(base, update))
}

// view makes a map key without a copy. Rows never change once they are made.
func view(row lcr.Row) string { return unsafe.String(unsafe.SliceData(row), len(row)) }
