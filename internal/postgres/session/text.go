package session

import "strings"

// printing names the pinned settings that decide how values and definitions are printed.
var printing = []string{
	"datestyle", "intervalstyle", "timezone", "extra_float_digits", "bytea_output", "lc_monetary",
	"standard_conforming_strings", "quote_all_identifiers",
}

// TextClauses are the SET clauses with which a function prints as Millrace's own connections do, whoever calls it.
func TextClauses() string {
	clauses := make([]string, len(printing))
	for i, name := range printing {
		clauses[i] = "SET " + name + " = " + Literal(pinned[name])
	}
	return strings.Join(clauses, " ")
}
