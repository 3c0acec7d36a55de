package ddl

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/millrace-db/millrace/internal/lcr"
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

// reusesName reports whether a name passes from one thing to another. Empty names do not count.
func (p pairing[T]) reusesName(name func(T) string) bool {
	freed, taken := slices.Clone(p.dropped), slices.Clone(p.added)
	for _, k := range p.kept {
		if name(k.old) != name(k.next) {
			freed, taken = append(freed, k.old), append(taken, k.next)
		}
	}
	return len(pairUp(freed, taken, func(a, b T) bool { return name(a) != "" && name(a) == name(b) }).kept) > 0
}

// renames gives each kept thing its new name, by way of a spare one where names change hands.
func (p pairing[T]) renames(name func(T) string, rename func(thing T, from, to string) string) []string {
	var first, second []string
	detour := pairing[T]{kept: p.kept}.reusesName(name)
	for i, k := range p.kept {
		from, to := name(k.old), name(k.next)
		if from == to {
			continue
		}
		if detour {
			first = append(first, rename(k.next, from, spareName(i)))
			from = spareName(i)
		}
		second = append(second, rename(k.next, from, to))
	}
	return append(first, second...)
}

func spareName(i int) string { return fmt.Sprint("millrace_renaming_", i) }

func columnName(c lcr.Column) string { return c.Name }

func pairColumns(old, next *lcr.Table) pairing[lcr.Column] {
	// Numbers mean nothing between a table and another that has replaced it.
	numbered := func(a, b lcr.Column) bool { return old.ID == next.ID && a.Number != 0 && b.Number != 0 }
	tests := []func(a, b lcr.Column) bool{
		func(a, b lcr.Column) bool { return numbered(a, b) && a.Number == b.Number },
		func(a, b lcr.Column) bool { return !numbered(a, b) && a.Name == b.Name },
	}
	// PostgreSQL 15 can change neither a generated column's expression nor the
	// type of what that reads, so such a column is dropped and added.
	p := pairUp(old.Columns, next.Columns, tests...)
	p.kept = slices.DeleteFunc(p.kept, isRetyped)
	steady := newNames(p)
	for _, c := range old.Columns {
		if _, ok := steady[c.Name]; !ok {
			steady[c.Name] = ""
		}
	}
	for i, same := range tests {
		tests[i] = func(a, b lcr.Column) bool {
			if !b.Generated {
				return same(a, b) && !a.Virtual
			}
			return same(a, b) && a.Generated && a.Virtual == b.Virtual && !isRetyped(pair[lcr.Column]{a, b}) &&
				spell(a.Expression, steady) == spell(b.Expression, nil)
		}
	}
	return pairUp(old.Columns, next.Columns, tests...)
}

func isRetyped(c pair[lcr.Column]) bool {
	return c.old.Type != c.next.Type || c.old.Collation != c.next.Collation
}

// newNames maps each old column's name to its new one, or to "" if it is dropped.
func newNames(columns pairing[lcr.Column]) map[string]string {
	names := map[string]string{}
	for _, c := range columns.dropped {
		names[c.Name] = ""
	}
	for _, c := range columns.kept {
		names[c.old.Name] = c.next.Name
	}
	return names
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
