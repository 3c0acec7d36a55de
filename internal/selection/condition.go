package selection

import (
	"slices"

	"github.com/millrace-db/millrace/internal/lcr"
)

// Condition is a test of a table's present names, which a database can make too. A Set is one.
// Former names never count: a rename can take a table out of a selection, or bring it in.
type Condition interface {
	Matches(table lcr.Listing) bool
	Portable() Portable
}

// Any holds what at least one of its conditions does.
type Any []Condition

// All holds what each of its conditions does.
type All []Condition

// None holds what none of its conditions does.
type None []Condition

// Matches implements Condition.
func (a Any) Matches(table lcr.Listing) bool {
	return slices.ContainsFunc(a, func(c Condition) bool { return c.Matches(table) })
}

// Matches implements Condition.
func (a All) Matches(table lcr.Listing) bool {
	return !slices.ContainsFunc(a, func(c Condition) bool { return !c.Matches(table) })
}

// Matches implements Condition.
func (n None) Matches(table lcr.Listing) bool { return !Any(n).Matches(table) }
