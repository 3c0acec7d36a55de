package source

import (
	"bytes"
	"encoding/binary"

	"github.com/millrace-db/millrace/internal/lcr"
)

// cell is one column of a pgoutput tuple.
type cell struct {
	kind lcr.Kind
	text []byte
}

func (c cell) appendTo(row lcr.Row) lcr.Row {
	if c.kind == lcr.Text {
		return row.AppendText(c.text)
	}
	return row.AppendKind(c.kind)
}

// rowDecoder turns pgoutput's tuples into rows, reusing its memory.
type rowDecoder struct {
	before, after []cell
	change        lcr.Change
}

// decode reads what follows the relation in an insert, update or delete. The change lasts until the next call.
// An update always gets an old row with its key, and a new row in which what stayed the same is Unchanged.
func (r *rowDecoder) decode(op lcr.Op, layout *lcr.Layout, data []byte) (*lcr.Change, bool) {
	width, ok := len(layout.Fields), true
	hasOld := op != lcr.Insert && data[0] != 'N'
	if hasOld {
		r.before, data, ok = readTuple(r.before[:0], data, width)
	}
	if op != lcr.Delete && ok {
		r.after, data, ok = readTuple(r.after[:0], data, width)
	}
	if !ok || len(data) > 0 || op == lcr.Delete && !hasOld {
		return nil, false
	}
	before := r.before
	if !hasOld {
		before = r.after // The source leaves an update's old row out when its key is the same.
	}
	old, row := lcr.Recycle(r.change.Old), lcr.Recycle(r.change.New)
	for i := range layout.Fields {
		was := cell{kind: lcr.Unchanged}
		if op != lcr.Insert {
			if layout.Fields[i].InOld {
				was = before[i]
			}
			old = was.appendTo(old)
		}
		if op != lcr.Delete {
			is := r.after[i]
			if is.kind == was.kind && bytes.Equal(is.text, was.text) {
				is = cell{kind: lcr.Unchanged}
			}
			row = is.appendTo(row)
		}
	}
	r.change = lcr.Change{Op: op, Layout: layout, Old: old, New: row}
	return &r.change, true
}

// readTuple reads a tuple and the byte that introduces it.
func readTuple(cells []cell, data []byte, width int) (_ []cell, rest []byte, ok bool) {
	if len(data) < 3 || int(binary.BigEndian.Uint16(data[1:])) != width {
		return nil, nil, false
	}
	data = data[3:]
	for range width {
		switch {
		case len(data) >= 5 && data[0] == 't':
			end := 5 + int(binary.BigEndian.Uint32(data[1:]))
			if end > len(data) {
				return nil, nil, false
			}
			cells, data = append(cells, cell{lcr.Text, data[5:end]}), data[end:]
		case len(data) > 0 && data[0] == 'n':
			cells, data = append(cells, cell{kind: lcr.Null}), data[1:]
		case len(data) > 0 && data[0] == 'u':
			cells, data = append(cells, cell{kind: lcr.Unchanged}), data[1:]
		default:
			return nil, nil, false
		}
	}
	return cells, data, true
}
