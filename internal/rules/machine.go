package rules

import (
	"crypto/sha256"
	"encoding/hex"
	"hash"
	"time"

	"github.com/millrace-db/millrace/internal/expr"
	"github.com/millrace-db/millrace/internal/lcr"
)

// cell is one value of a row, whether a change or a load carries it.
type cell struct {
	kind lcr.Kind
	text []byte // not nil for the kind Text
	// encoded is the value as it came, or nil for a new one. Passing it on spares encoding it again.
	encoded []byte
}

func textCell(text string) cell { return cell{kind: lcr.Text, text: []byte(text)} }

var unchanged = cell{kind: lcr.Unchanged}

// role is what a row stands for.
type role uint8

const (
	wholeRow role = iota
	oldRow
	updatedRow // has only what changed
)

// machine follows a fitted recipe, reusing its memory from row to row.
type machine struct {
	*recipe
	macs    []hash.Hash // by step
	sum     [sha256.Size]byte
	args    expr.Row
	scratch []byte
	out     []cell

	// These say where the rows come from.
	origin   string
	micros   int64
	timeText []byte // of micros, once it is needed
}

func newMachine(r *recipe) *machine {
	m := &machine{recipe: r, macs: make([]hash.Hash, len(r.steps)), out: make([]cell, len(r.steps)), scratch: []byte{}}
	for i, s := range r.steps {
		if s.how == hashed {
			m.macs[i] = s.key.newMAC()
		}
	}
	return m
}

func (m *machine) stamp(origin string, micros int64) {
	if micros != m.micros {
		m.timeText = m.timeText[:0]
	}
	m.origin, m.micros = origin, micros
}

func (m *machine) arguments(f *formula, row []cell) expr.Row {
	m.args = m.args[:0]
	for _, field := range f.fields {
		m.args = append(m.args, row[field].text)
	}
	return m.args
}

func (m *machine) failed(f *formula, err error) error {
	return f.line.errorf("the rule cannot be evaluated on a row of %s: %w; change the rule to allow for such rows, as with CASE or NULLIF", m.table, err)
}

// admits reports whether a whole row passes the filters.
func (m *machine) admits(row []cell) (bool, error) {
	for i := range m.filters {
		f := &m.filters[i]
		switch holds, err := f.program.Holds(m.arguments(f, row)); {
		case err != nil:
			return false, m.failed(f, err)
		case !holds:
			return false, nil
		}
	}
	return true, nil
}

// project returns the target's row, which lasts until the next call. Expressions read whole, which has all of row's values.
func (m *machine) project(row, whole []cell, role role) ([]cell, error) {
	m.scratch = m.scratch[:0]
	for i := range m.steps {
		switch s := &m.steps[i]; {
		case s.how == copied || s.how == hashed && row[s.field].kind != lcr.Text:
			m.out[i] = row[s.field]
		case s.how == hashed:
			m.macs[i].Reset()
			m.macs[i].Write(row[s.field].text)
			m.out[i] = m.made(hex.AppendEncode(m.scratch, m.macs[i].Sum(m.sum[:0])))
		case role == updatedRow && (s.how == fixed || s.how == computed && !touches(row, s.formula.fields)):
			m.out[i] = unchanged
		case s.how == fixed:
			m.out[i] = s.value
		case s.how == computed:
			text, err := s.formula.program.Text(m.arguments(&s.formula, whole))
			if err != nil {
				return nil, m.failed(&s.formula, err)
			}
			if m.out[i] = (cell{kind: lcr.Text, text: text}); text == nil {
				m.out[i].kind = lcr.Null
			}
		case role == oldRow: // Only the target knows when and where its row was last changed.
			m.out[i] = unchanged
		case s.how == originSite:
			m.out[i] = m.made(append(m.scratch, m.origin...))
		default:
			if len(m.timeText) == 0 {
				m.timeText = time.UnixMicro(m.micros).UTC().AppendFormat(m.timeText, "2006-01-02 15:04:05.999999-07")
			}
			m.out[i] = cell{kind: lcr.Text, text: m.timeText}
		}
	}
	return m.out, nil
}

// made returns the cell whose text was just appended to the scratch memory.
func (m *machine) made(grown []byte) cell {
	text := grown[len(m.scratch):]
	m.scratch = grown
	return cell{kind: lcr.Text, text: text}
}

func touches(update []cell, fields []int) bool {
	for _, field := range fields {
		if update[field].kind != lcr.Unchanged {
			return true
		}
	}
	return false
}
