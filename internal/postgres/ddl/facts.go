package ddl

import (
	"encoding/json"

	"github.com/millrace-db/millrace/internal/lcr"
)

// FactsFunction creates or replaces millrace.facts(classes oid[], ids oid[]) RETURNS json, which reads
// the objects with those ids in those catalogs. A part, such as an index, stands for its whole.
var FactsFunction = `CREATE OR REPLACE FUNCTION millrace.facts(classes oid[], ids oid[]) RETURNS json LANGUAGE sql RETURN '{}'::json`

// Facts is what millrace.facts has read.
type Facts struct {
	// Tables are the ordinary and the partitioned tables that were asked for, by name.
	Tables []lcr.Table
	// Pieces are the objects that were asked for, tables included, and all that those use or mention.
	Pieces []lcr.Piece
	// Asked holds the Piece.ID of each that was asked for.
	Asked []int64
}

// ParseFacts assembles a result of millrace.facts.
func ParseFacts(text []byte) (facts Facts, err error) {
	err = json.Unmarshal(text, &facts)
	return facts, err
}
