package ddl

import (
	"fmt"
	"strings"
	"text/template"

	"github.com/millrace-db/millrace/internal/postgres/session"
)

// FactsFunction creates or replaces millrace.facts(classes oid[], ids oid[]) RETURNS json, which reads the objects
// with those ids in those catalogs for ParseFacts. A part, such as an index, stands for its whole. The function needs
// no privileges and keeps no lock. It fails with lock_not_available after waiting 250 ms for one.
var FactsFunction = factsFunction()

func factsFunction() string {
	var sql strings.Builder
	parts := template.FuncMap{"settings": session.TextClauses, "include": query, "addresses": selectAddresses, "readings": selectReadings}
	if err := template.Must(template.New("").Funcs(parts).Parse(query("facts"))).Execute(&sql, nil); err != nil {
		panic(err)
	}
	return wantedAddress.Replace(sql.String())
}

// selectAddresses returns a query's addresses as two arrays.
func selectAddresses(name string) string {
	return withWanted + "SELECT coalesce(array_agg(class), '{}'), coalesce(array_agg(id), '{}') FROM (" + query(name) + ") a"
}

// selectReadings is an expression for the members of a JSON object, one for each reading.
func selectReadings(names ...string) string {
	members := make([]string, len(names))
	for i, name := range names {
		members[i] = fmt.Sprintf(`(SELECT '%q:[' || coalesce(string_agg(format('[%%s,%%s,%%s]', class::oid, id, item), ','), '') || ']' FROM (%s) r(class, id, item))`,
			name, query(name))
	}
	return "(" + withWanted + "SELECT concat_ws(',', " + strings.Join(members, ",\n") + "))"
}
