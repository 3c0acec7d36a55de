package ctas

import (
	"regexp"
	"strings"
)

type kind uint8

const (
	symbol kind = iota
	word        // a keyword, or a name without quotes
	quotedName
	literal
)

type token struct {
	kind     kind
	text     string // a word's is in lower case, and a quoted name's is without its quotes
	from, to int
}

const letter = `A-Za-z_\x{80}-\x{10FFFF}`

var (
	blank        = regexp.MustCompile(`^(?:[ \t\n\r\f\v]+|--[^\n\r]*)`)
	wordText     = regexp.MustCompile(`^[` + letter + `][` + letter + `0-9$]*`)
	numberText   = regexp.MustCompile(`^[0-9][0-9A-Za-z_]*`)
	nameText     = regexp.MustCompile(`^"(?:[^"]|"")*"`)
	stringText   = regexp.MustCompile(`^'(?:[^']|'')*'`)
	escapingText = regexp.MustCompile(`(?s)^'(?:[^'\\]|''|\\.)*'`)
	dollarTag    = regexp.MustCompile(`^\$(?:[` + letter + `][` + letter + `0-9]*)?\$`)
)

// scan cuts SQL into tokens as the server does. It fails on a parameter, on anything left open,
// and on a string whose end depends on standard_conforming_strings.
func scan(text string) (tokens []token, ok bool) {
	for at := 0; at < len(text); {
		rest := text[at:]
		if n := max(len(blank.FindString(rest)), commentLength(rest)); n > 0 {
			at += n
			continue
		}
		kind, n := next(rest)
		if n == 0 {
			return nil, false
		}
		t := token{kind, rest[:n], at, at + n}
		switch kind {
		case word:
			t.text = fold(t.text)
		case quotedName:
			t.text = strings.ReplaceAll(rest[1:n-1], `""`, `"`)
		}
		tokens, at = append(tokens, t), at+n
	}
	return tokens, true
}

// next measures the token that text starts with. Its length is 0 if there is none.
func next(text string) (kind, int) {
	switch c := text[0]; {
	case c == '"':
		return quotedName, len(nameText.FindString(text))
	case c == '\'':
		if found := stringText.FindString(text); found == escapingText.FindString(text) {
			return literal, len(found)
		}
		return literal, 0
	case (c == 'e' || c == 'E') && strings.HasPrefix(text[1:], "'"):
		if found := escapingText.FindString(text[1:]); found != "" {
			return literal, 1 + len(found)
		}
		return literal, 0
	case c == '$':
		tag := dollarTag.FindString(text)
		if end := strings.Index(text[len(tag):], tag); tag != "" && end >= 0 {
			return literal, end + 2*len(tag)
		}
		return literal, 0
	case c == 0 || strings.HasPrefix(text, "/*"):
		return symbol, 0
	}
	if found := wordText.FindString(text); found != "" {
		return word, len(found)
	}
	if found := numberText.FindString(text); found != "" {
		return literal, len(found)
	}
	return symbol, 1
}

// commentLength measures the comment that text starts with, which may hold others. It is 0 unless there is a whole one.
func commentLength(text string) int {
	if !strings.HasPrefix(text, "/*") {
		return 0
	}
	for at, depth := 0, 0; at+2 <= len(text); at++ {
		switch text[at : at+2] {
		case "/*":
			depth, at = depth+1, at+1
		case "*/":
			if depth, at = depth-1, at+1; depth == 0 {
				return at + 1
			}
		}
	}
	return 0
}

// fold changes only ASCII letters, as the server does.
func fold(text string) string {
	return strings.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' {
			return r + 'a' - 'A'
		}
		return r
	}, text)
}
