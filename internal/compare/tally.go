package compare

import (
	"bytes"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/zeebo/xxh3"

	"github.com/millrace-db/millrace/internal/lcr"
)

const (
	longestValue, longestKey = 80, 200
	// leadIn is how much of two long values is shown before the first byte that differs.
	leadIn = 20
	hidden = "(masked)"
)

var hexDigest = regexp.MustCompile(`^[0-9a-f]{64}$`)

// tally counts a table's differences, and describes the first few.
type tally struct {
	*layout
	report *TableReport
	limit  int
	listed map[listing]*Difference
}

type listing struct {
	kind Kind
	row  xxh3.Uint128
}

func (t *tally) add(m mismatch) {
	kind, count, row := Changed, &t.report.Changed, m.source
	if m.source == nil {
		kind, count, row = Extra, &t.report.Extra, m.target
	} else if m.target == nil {
		kind, count = Missing, &t.report.Missing
	}
	*count++
	id := listing{kind, xxh3.Hash128(row)}
	if known := t.listed[id]; known != nil {
		known.Copies++
	} else if len(t.listed) < t.limit {
		t.listed[id] = t.describe(kind, row, m.target)
		t.report.Differences = append(t.report.Differences, t.listed[id])
	}
}

func (t *tally) describe(kind Kind, row, target []byte) *Difference {
	d := &Difference{Kind: kind, Key: []Value{}, Copies: 1}
	fields := t.fields(row)
	for i, c := range t.columns {
		switch {
		case t.keyed && !c.inKey:
		case kind == Extra:
			d.Key = append(d.Key, Value{c.name, c.showTarget(fields[i], 0, longestKey)})
		default:
			d.Key = append(d.Key, Value{c.name, show(fields[i], 0, longestKey)})
		}
	}
	if kind != Changed {
		return d
	}
	for i, theirs := range t.fields(target) {
		if c := t.columns[i]; !c.Timed && !bytes.Equal(fields[i], theirs) {
			from := commonPrefix(lcr.UnescapeCopy(fields[i]), lcr.UnescapeCopy(theirs))
			if from < longestValue-leadIn {
				from = leadIn
			}
			d.Columns = append(d.Columns, ColumnDiff{c.name, show(fields[i], from-leadIn, longestValue), c.showTarget(theirs, from-leadIn, longestValue)})
		}
	}
	return d
}

func commonPrefix(a, b []byte) (n int) {
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}

// showTarget hides what a masked column should not hold, since it may be the very value that the mask is for.
func (c *column) showTarget(field []byte, from, length int) *string {
	if c.Masked && string(field) != lcr.CopyNull && (!c.inKey || !hexDigest.Match(field)) {
		return new(hidden)
	}
	return show(field, from, length)
}

// show gives about length bytes of a field's text, from about that byte on.
func show(field []byte, from, length int) *string {
	if string(field) == lcr.CopyNull {
		return nil
	}
	text := lcr.UnescapeCopy(field)
	runeAt := func(at int) int {
		for at = min(at, len(text)); at > 0 && at < len(text) && !utf8.RuneStart(text[at]); {
			at--
		}
		return at
	}
	start, end := runeAt(from), runeAt(from+length)
	return new(strings.Repeat("…", min(start, 1)) + string(text[start:end]) + strings.Repeat("…", min(len(text)-end, 1)))
}
