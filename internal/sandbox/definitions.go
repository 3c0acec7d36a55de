package sandbox

import (
	"context"
	_ "embed"
	"fmt"
	"strings"
)

//go:embed definitions.sql
var listDefinitions string

// DiffDefinitions compares the schemas, tables, columns, constraints, indexes, sequences, types, views, routines,
// triggers and comments of two databases, outside the schema "millrace", and describes each difference in a line.
// It ignores owners, privileges, replica identity, publications, invalid indexes and a domain's NOT VALID checks.
func DiffDefinitions(ctx context.Context, sourceURL, targetURL string) ([]string, error) {
	return compare(ctx, sourceURL, targetURL, func(source, target *database) (differences []string, err error) {
		acrossVersions := source.major() != target.major()
		want, got, err := askBoth(source, target, func(db *database) (map[string]string, error) {
			return queryMap[string](ctx, db.conn, listDefinitions, acrossVersions)
		})
		if err != nil {
			return nil, fmt.Errorf("read definitions: %w", err)
		}
		for _, object := range sortedKeys(want, got) {
			wanted, inSource := want[object]
			found, inTarget := got[object]
			switch {
			case !inSource:
				differences = append(differences, object+": missing from the source")
			case !inTarget:
				differences = append(differences, object+": missing from the target")
			case wanted != found:
				differences = append(differences, fmt.Sprintf("%s: %q in the source, %q in the target", object, wanted, found))
			}
		}
		return differences, nil
	})
}

func (db *database) major() string {
	major, _, _ := strings.Cut(db.conn.PgConn().ParameterStatus("server_version"), ".")
	return major
}
