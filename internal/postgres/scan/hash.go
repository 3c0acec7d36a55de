package scan

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/millrace-db/millrace/internal/compare"
	"github.com/millrace-db/millrace/internal/postgres/session"
)

// A type's own hash function goes by its equality, which is too loose: 1.0 and 1.00, 0 and -0, a month and 30 days.
// Those of numeric even ignore the sign, and those of bigint and timestamps fold 64 bits into 32. So a value is
// hashed as a seed, as its bytes, in its binary form or, failing all that, as its text, which costs ten times as much.

// direct has the types whose values are hashed one by one. Each takes the value and a seed.
var direct = map[string]struct{ class, hash string }{
	"int2":    integer,
	"int4":    integer,
	"int8":    integer,
	"text":    text,
	"varchar": text,
	"bool":    {hash: "hashint4extended(%s::int, %s)"},
	"uuid":    {hash: "uuid_hash_extended(%s, %s)"},
	// It ignores trailing spaces, which the column's length implies.
	"bpchar": {hash: `hashbpcharextended(%s COLLATE "C", %s)`},
}

var (
	integer = struct{ class, hash string }{"integer", "hashint4extended(0, %s::bigint # %s)"}
	text    = struct{ class, hash string }{"text", `hashtextextended(%s COLLATE "C", %s)`}
)

// binary has the types whose binary form is the same on every server, and tells apart whatever their text does.
var binary = map[string]string{
	"numeric": "numeric_send", "float4": "float4send", "float8": "float8send", "money": "cash_send", "bytea": "",
	"date": "date_send", "time": "time_send", "timetz": "timetz_send", "interval": "interval_send",
	"timestamp": "timestamp_send", "timestamptz": "timestamptz_send",
}

func (t *Table) column(name string) Column {
	return t.Columns[slices.IndexFunc(t.Columns, func(c Column) bool { return c.Name == name })]
}

// Hashing implements compare.Summer.
func (t *Table) Hashing(name string) string {
	c := t.column(name)
	if class := direct[c.Base].class; class != "" {
		return t.dialect + " " + class
	}
	return t.dialect + " " + c.Base + " " + c.Type
}

// rowHash is an expression on the row t. Each column has a seed of its own, so values cannot change places within
// a row. The last hash keeps them from doing so between rows, which a sum of anything linear would not notice.
func (t *Table) rowHash(digest compare.Digest) string {
	seeds := rand.New(rand.NewPCG(digest.Seed, 0))
	seed := func() string { return fmt.Sprintf("%d::bigint", seeds.Int64()) }
	terms := []string{seed()}
	var sent, others []string
	for _, name := range digest.Columns {
		value, base := session.Identifier("t", name), t.column(name).Base
		if hash := direct[base].hash; hash != "" {
			terms = append(terms, fmt.Sprintf("coalesce(%s, %s)", fmt.Sprintf(hash, value, seed()), seed()))
		} else if send, known := binary[base]; known {
			sent = append(sent, send+"("+value+")::bytea")
		} else {
			others = append(others, value)
		}
	}
	if sent != nil {
		terms = append(terms, fmt.Sprintf("hash_array_extended(ARRAY[%s], %s)", strings.Join(sent, ", "), seed()))
	}
	if others != nil {
		terms = append(terms, fmt.Sprintf(text.hash, "ROW("+strings.Join(others, ", ")+")::text", seed()))
	}
	return "hashint4extended(0, " + strings.Join(terms, " # ") + ")"
}
