package lcr

import (
	"bytes"
	"strings"
)

// CopyNull is NULL in the text format of COPY, which chunks use.
const CopyNull = `\N`

// COPY writes each of these characters as a backslash and the letter below it.
const (
	escaped = "\\\b\f\n\r\t\v"
	escapes = `\bfnrtv`
)

var escapeOf = func() (table [256]byte) {
	for i := range len(escaped) {
		table[escaped[i]] = escapes[i]
	}
	return table
}()

// UnescapeCopy returns the text of a field of that format.
func UnescapeCopy(field []byte) []byte {
	text := make([]byte, 0, len(field))
	for {
		before, after, _ := bytes.Cut(field, []byte{'\\'})
		if text = append(text, before...); len(after) == 0 {
			return text
		}
		next := after[0]
		if i := strings.IndexByte(escapes, next); i >= 0 {
			next = escaped[i]
		}
		text, field = append(text, next), after[1:]
	}
}

// AppendCopy adds text as a field of that format.
func AppendCopy(out, text []byte) []byte {
	start := 0
	for i, b := range text {
		if letter := escapeOf[b]; letter != 0 {
			out, start = append(append(out, text[start:i]...), '\\', letter), i+1
		}
	}
	return append(out, text[start:]...)
}

// AppendCopyLine adds the values of one line of that format.
func (r Row) AppendCopyLine(line []byte) Row {
	line = bytes.TrimSuffix(line, []byte{'\n'})
	plain := bytes.IndexByte(line, '\\') < 0
	for field := range bytes.SplitSeq(line, []byte{'\t'}) {
		switch {
		case plain || bytes.IndexByte(field, '\\') < 0:
			r = r.AppendText(field)
		case string(field) == CopyNull:
			r = r.AppendKind(Null)
		default:
			r = r.AppendText(UnescapeCopy(field))
		}
	}
	return r
}

// AppendCopyRow adds a row that has no Unchanged value as a line of that format.
func AppendCopyRow(out []byte, row Row) []byte {
	for len(row) > 0 {
		var value Value
		if value, row = row.Next(); value.Kind() == Text {
			out = AppendCopy(out, value.Text())
		} else {
			out = append(out, CopyNull...)
		}
		if len(row) > 0 {
			out = append(out, '\t')
		}
	}
	return append(out, '\n')
}
