// Package selection chooses tables by patterns such as public.*, !public.tmp_* and tablespace:fast.
//
// A bare name matches in any case, so that public.Orders finds both a table that
// PostgreSQL folded to orders and one created as "Orders". A name in double
// quotes matches exactly.
package selection

import (
	"fmt"
	"slices"
	"strings"

	"github.com/millrace-db/millrace/internal/lcr"
)

// Set is a choice of tables. The zero Set holds every table.
type Set struct {
	include, exclude []pattern
}

// PatternError says which of Parse's patterns is malformed, and how.
type PatternError struct {
	Index   int
	Pattern string
	Cause   error
}

func (e *PatternError) Error() string {
	return fmt.Sprintf("table pattern %#q: %v", e.Pattern, e.Cause)
}

// Parse reads patterns, whose order does not matter. Its error is a *PatternError.
func Parse(patterns []string) (Set, error) {
	var set Set
	for i, text := range patterns {
		p, err := parsePattern(text)
		switch {
		case err != nil:
			return Set{}, &PatternError{Index: i, Pattern: text, Cause: err}
		case p.exclude:
			set.exclude = append(set.exclude, p)
		default:
			set.include = append(set.include, p)
		}
	}
	return set, nil
}

// Matches reports whether the set holds a table. A pattern that names one of
// the partitioned tables above it names it too, and an exclusion always wins.
func (s Set) Matches(table lcr.Listing) bool {
	return (len(s.include) == 0 || anyCovers(s.include, table)) && !s.Excludes(table)
}

// Excludes reports whether an exclusion names a table.
func (s Set) Excludes(table lcr.Listing) bool { return anyCovers(s.exclude, table) }

func anyCovers(patterns []pattern, table lcr.Listing) bool {
	return slices.ContainsFunc(patterns, func(p pattern) bool { return p.covers(table) })
}

// Unmatched returns, as typed, the inclusions that name none of the tables
// that a source still sends. They are likely to be typing mistakes.
func (s Set) Unmatched(listings []lcr.Listing) []string {
	var unmatched []string
	for _, p := range s.include {
		covered := func(l lcr.Listing) bool { return !l.Removed && p.covers(l) }
		if !slices.ContainsFunc(listings, covered) {
			unmatched = append(unmatched, p.typed)
		}
	}
	return unmatched
}

// String is the same for sets that differ only in order, repeats, spaces or the case of bare names.
func (s Set) String() string { return strings.Join(s.Patterns(), ", ") }

// Patterns returns what Parse makes an equal set of.
func (s Set) Patterns() []string {
	include := canonical(s.include)
	if len(include) == 0 {
		include = []string{"*.*"}
	}
	return append(include, canonical(s.exclude)...)
}

func canonical(patterns []pattern) []string {
	texts := make([]string, len(patterns))
	for i, p := range patterns {
		texts[i] = p.String()
	}
	slices.Sort(texts)
	return slices.Compact(texts)
}
