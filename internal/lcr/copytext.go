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
