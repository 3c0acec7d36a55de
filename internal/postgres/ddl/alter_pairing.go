package ddl

import (
	"regexp"
	"slices"
	"strings"

	"github.com/millrace-db/millrace/internal/postgres/session"
)

// pair is one thing before and after a change.
type pair[T any] struct{ old, next T }

// pairing says what became of a table's columns, or of its parts.
type pairing[T any] struct {
	kept           []pair[T]
	dropped, added []T
}

// pairUp pairs things by the first test that they pass.
func pairUp[T any](old, next []T, tests ...func(old, next T) bool) pairing[T] {
	p := pairing[T]{dropped: slices.Clone(old), added: slices.Clone(next)}
	for _, same := range tests {
		p.added = slices.DeleteFunc(p.added, func(n T) bool {
			i := slices.IndexFunc(p.dropped, func(o T) bool { return same(o, n) })
			if i >= 0 {
				p.kept = append(p.kept, pair[T]{p.dropped[i], n})
				p.dropped = slices.Delete(p.dropped, i, i+1)
			}
			return i >= 0
		})
	}
	return p
}

// termPattern matches a string, or a name with any marks which show that it is no column's.
var termPattern = regexp.MustCompile(`'(?:[^']|'')*'|(::|\.)?(` + identifierPattern + `)([.(])?`)

// spell rewrites a definition for comparison, with its columns renamed and all
// names quoted. A name mistaken for a column's at worst has an index built again.
func spell(definition string, names map[string]string) string {
	return termPattern.ReplaceAllStringFunc(definition, func(term string) string {
		match := termPattern.FindStringSubmatch(term)
		name := unquote(match[2])
		isKeyword := !strings.HasPrefix(match[2], `"`) && name != match[2] // The server prints those in capitals.
		if match[2] == "" || isKeyword {
			return term
		}
		if renamed, ok := names[name]; ok && match[1]+match[3] == "" {
			name = renamed
		}
		return match[1] + session.Identifier(name) + match[3]
	})
}

// columnListPattern matches up to the bracket that ends a list of names.
var columnListPattern = regexp.MustCompile(`^(?:"[^"]*"|[^)"])*`)
