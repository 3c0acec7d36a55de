package target

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/millrace-db/millrace/internal/apply"
	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/postgres/ddl"
	"github.com/millrace-db/millrace/internal/postgres/session"
)

// stash holds the values of a table's kept columns while its rows are replaced, since no load brings those.
// It knows columns by the target's numbers, and values by their text, since names and types may change meanwhile.
type stash struct {
	*writer
	name      string
	relation  ddl.OID
	key, kept []lcr.Column
}

// stashKept returns nil if the table has no such column, or no key to tell its rows by.
func (e *estate) stashKept(ctx context.Context, table *apply.Table, relation ddl.OID) (*stash, error) {
	names, err := e.keptColumns(ctx, relation)
	for _, c := range e.spared(table.Shape, table.Incoming.Definition) {
		names = append(names, c.Name)
	}
	if err != nil || len(names) == 0 {
		return nil, err
	}
	live, err := ddl.Survey(ctx, e.conn, []ddl.OID{relation})
	if err != nil {
		return nil, err
	}
	name, key := e.stagingName(table), live[0].Key
	if name.Table += "_kept"; len(key) == 0 {
		key = table.Shape.Key
	}
	s := &stash{writer: e.writer, name: session.Table(name), relation: relation}
	var values, kept []string
	for _, c := range live[0].Columns {
		switch {
		case slices.Contains(key, c.Name):
			s.key = append(s.key, c)
		case slices.Contains(names, c.Name) && !c.Virtual:
			s.kept, kept = append(s.kept, c), append(kept, session.Identifier(c.Name))
		default:
			continue
		}
		values = append(values, fmt.Sprintf(`%s::text COLLATE "C" AS c%d`, session.Identifier(c.Name), c.Number))
	}
	if len(s.kept) == 0 || len(s.key) == 0 || len(s.key) != len(key) {
		return nil, nil
	}
	return s, e.exec(ctx, fmt.Sprintf("CREATE UNLOGGED TABLE %s AS SELECT %s FROM ONLY %s WHERE num_nonnulls(%s) > 0",
		s.name, strings.Join(values, ", "), session.Table(live[0].Name), strings.Join(kept, ", ")))
}

// restore gives the values back to the rows that have lost them.
func (s *stash) restore(ctx context.Context) error {
	if s == nil {
		return nil
	}
	live, err := ddl.Survey(ctx, s.conn, []ddl.OID{s.relation})
	if err != nil {
		return err
	}
	var settings, conditions []string
	matched := 0
	for _, c := range live[0].Columns {
		isSame, name := func(other lcr.Column) bool { return other.Number == c.Number }, session.Identifier(c.Name)
		if slices.ContainsFunc(s.key, isSame) {
			conditions, matched = append(conditions, fmt.Sprintf(`t.%s::text COLLATE "C" = s.c%d`, name, c.Number)), matched+1
		} else if slices.ContainsFunc(s.kept, isSame) {
			settings = append(settings, fmt.Sprintf("%s = s.c%d::%s", name, c.Number, c.Type))
			conditions = append(conditions, "num_nulls(t."+name+") = 1")
		}
	}
	drop := "DROP TABLE " + s.name
	if matched < len(s.key) || settings == nil {
		return s.exec(ctx, drop)
	}
	return s.execAll(ctx, fmt.Sprintf("UPDATE ONLY %s t SET %s FROM %s s WHERE %s",
		session.Table(live[0].Name), strings.Join(settings, ", "), s.name, strings.Join(conditions, " AND ")), drop)
}
