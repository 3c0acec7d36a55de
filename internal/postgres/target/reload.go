package target

import (
	"context"
	"fmt"
	"strings"

	"github.com/millrace-db/millrace/internal/apply"
	"github.com/millrace-db/millrace/internal/fold"
	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/postgres/ddl"
	"github.com/millrace-db/millrace/internal/postgres/session"
	"github.com/millrace-db/millrace/internal/retry"
)

// A table that readers rely on is reloaded through a staging table, whose rows then replace
// its own in one commit. It stays the same table, so views, grants and foreign keys survive.

func staged(table *apply.Table) bool { return table.Filled && !table.Bare }

func (t *Target) stagingPrefix() string { return fmt.Sprintf("load_%x_", t.workLock()) }

func (t *Target) stagingName(table *apply.Table) lcr.Name {
	return lcr.Name{Schema: "millrace", Table: fmt.Sprint(t.stagingPrefix(), table.ID)}
}

// reshaping returns what turns the table's shape into the incoming one. A user's table is the user's to alter.
func reshaping(table *apply.Table) (before, after []string, err error) {
	if !table.Created {
		return nil, nil, nil
	}
	return ddl.Alter(table.Shape, table.Incoming.Shape)
}

func (w *writer) stage(ctx context.Context, table *apply.Table) error {
	incoming := table.Incoming.Shape
	before, after, err := reshaping(table)
	if err != nil {
		return err
	}
	if table.Created {
		if err := ddl.ProvideNeeds(ctx, w.tx, incoming); err != nil {
			return err
		}
	}
	var columns []string
	if len(before)+len(after) > 0 {
		for _, column := range incoming.Written() {
			columns = append(columns, session.Identifier(column.Name)+" "+column.Type)
		}
	} else {
		s, err := readShape(ctx, w.conn, fold.NewTable(incoming))
		if err != nil {
			return err
		}
		for _, column := range s.columns {
			columns = append(columns, column.quoted+" "+column.Type)
		}
	}
	// It needs no log: a load that a crash interrupts starts again anyway.
	create := "CREATE UNLOGGED TABLE " + session.Table(w.stagingName(table)) + " (" + strings.Join(columns, ", ") + ")"
	if err := w.exec(ctx, create); err != nil {
		return err
	}
	return w.Save(ctx, table)
}

func (w *writer) replace(ctx context.Context, table *apply.Table) error {
	incoming, staging := fold.NewTable(table.Incoming.Shape), session.Table(w.stagingName(table))
	before, after, err := reshaping(table)
	if err != nil {
		return err
	}
	if err := w.exec(ctx, "SET LOCAL work_mem = '64MB'"); err != nil {
		return err
	}
	var statements []string
	s := &shape{Table: incoming, name: session.Table(incoming.Name)}
	fill := fmt.Sprintf("%s SELECT * FROM %s s", s.insertInto(), staging)
	if len(before)+len(after) > 0 || len(incoming.Key) == 0 {
		statements = append(append([]string{"DELETE FROM ONLY " + session.Table(table.Shape.Name)}, before...), fill)
	} else {
		if s, err = readShape(ctx, w.conn, incoming); err != nil {
			return err
		}
		// Most rows of a reload are usually right already, and stay untouched.
		sameKey, sameRow := s.likeness()
		statements = []string{
			fmt.Sprintf("DELETE FROM ONLY %s t WHERE NOT EXISTS (SELECT FROM %s s WHERE %s AND %s)", s.name, staging, sameKey, sameRow),
			fmt.Sprintf("%s WHERE NOT EXISTS (SELECT FROM ONLY %s t WHERE %s)", fill, s.name, sameKey),
		}
	}
	statements = append(append(statements, after...), "DROP TABLE "+staging)
	if err := w.exec(ctx, strings.Join(statements, ";\n")); len(before) > 0 && retry.IsFinal(err) {
		return fmt.Errorf("the table cannot take its new definition, and keeps its old rows: drop what is in the way, "+
			"or the table itself, and start again: %w", err)
	} else if err != nil {
		return err
	}
	table.Form = table.Incoming
	return w.saveWhole(ctx, table)
}

// likeness returns the conditions that rows t and s have the same key, and the very same values.
func (s *shape) likeness() (sameKey, sameRow string) {
	var keys, ours, theirs []string
	for i, c := range s.columns {
		ours, theirs = append(ours, "t."+c.quoted), append(theirs, "s."+c.quoted)
		if s.Identifies(i) {
			keys = append(keys, c.equal("t."+c.quoted, "s."+c.quoted))
		}
	}
	return strings.Join(keys, " AND "), fmt.Sprintf("pg_catalog.record_image_eq(ROW(%s), ROW(%s))", strings.Join(ours, ", "), strings.Join(theirs, ", "))
}
