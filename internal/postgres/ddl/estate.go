package ddl

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/millrace-db/millrace/internal/lcr"
)

// Estate knows which things of a target are a route's, and which are the user's.
type Estate interface {
	// MakeWay moves aside what the route has under the names. Anything else there is a final error.
	MakeWay(ctx context.Context, claims []Claim) error
	// Owns reports whether the route answers for something that rests on a table.
	Owns(ctx context.Context, d Dependent) (bool, error)
	// Owe has the route make one of its pieces again once it can.
	Owe(ctx context.Context, piece string) error
}

// Claim is a name that a table, an index or a sequence needs.
type Claim struct {
	Name lcr.Name
	// Sequence is the source's id for a serial column's sequence, which may be on the target already.
	Sequence int64
}

// Dependent is a piece, a table that inherits, or a table's foreign key.
type Dependent struct {
	Piece      string // its key
	Table      OID
	ForeignKey string
}

// Claims lists the names that a new table needs, its own first.
func Claims(table *lcr.Table) []Claim {
	claims := []Claim{{Name: table.Name}}
	for _, p := range partsOf(table, nil) {
		if p.hasIndex() {
			claims = append(claims, Claim{Name: lcr.Name{Schema: table.Name.Schema, Table: p.name}})
		}
	}
	for _, c := range table.Columns {
		if hasSequence(c) {
			claims = append(claims, sequenceClaim(table, c))
		}
	}
	return claims
}

// HasIndex reports whether one of a table's indexes has that name, or was moved aside to it.
func HasIndex(table *lcr.Table, name string) bool {
	for _, p := range partsOf(table, nil) {
		if p.hasIndex() && (p.name == name || isAside(name, p.name)) {
			return true
		}
	}
	return false
}

// FreeName returns the first of name_old1, name_old2... that is not taken.
func FreeName(name string, taken func(string) bool) string {
	for n := 1; ; n++ {
		if aside := withSuffix(name, fmt.Sprint("_old", n)); !taken(aside) {
			return aside
		}
	}
}

func withSuffix(name, suffix string) string {
	const longestName = 63
	return strings.ToValidUTF8(name[:min(len(name), longestName-len(suffix))], "") + suffix
}

var asideSuffix = regexp.MustCompile(`(_old\d+)+$`)

func isAside(name, of string) bool {
	suffix := asideSuffix.FindString(name)
	return suffix != "" && (name == withSuffix(of, suffix) || strings.HasPrefix(name, of+"_old") && len(name)-len(suffix) <= len(of))
}
