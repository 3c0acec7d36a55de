package target

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/rs/zerolog"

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
	if incoming.Name != table.Shape.Name {
		var taken bool
		if err := w.conn.QueryRow(ctx, "SELECT to_regclass($1) IS NOT NULL", session.Table(incoming.Name)).Scan(&taken); err != nil {
			return err
		} else if taken {
			return retry.Stopf("the rules move the target's table %s to %s, which exists: "+
				"if another rule moves that one away, make that change first, by itself; otherwise choose another name", table.Shape.Name, incoming.Name)
		}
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
	if len(before) > 0 {
		if err := w.lockOut(ctx, table.Shape.Name); err != nil {
			return err
		}
	}
	// A column that is no longer written must lose its values too.
	sameColumns := session.Columns(table.Shape.Written()) == session.Columns(incoming.Written)
	var statements []string
	s := &shape{Table: incoming, name: session.Table(incoming.Name)}
	fill := fmt.Sprintf("%s SELECT * FROM %s s", s.insertInto(), staging)
	if len(before)+len(after) > 0 || !sameColumns || len(incoming.Key) == 0 {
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
	if table.Rules != "" {
		if err := w.refreshViews(ctx, incoming.Name); err != nil {
			return err
		}
	}
	table.Form = table.Incoming
	return w.saveWhole(ctx, table)
}

// lockOut takes a table for itself, in short tries: new readers would queue behind one long wait.
func (w *writer) lockOut(ctx context.Context, table lcr.Name) error {
	const lockNotAvailable = "55P03"
	warned := false
	return retry.Until(ctx, time.Second, func() (bool, error) {
		err := w.exec(ctx, "SAVEPOINT lock; SET LOCAL lock_timeout = 250; LOCK ONLY "+session.Table(table)+"; SET LOCAL lock_timeout = 0; RELEASE lock")
		if session.State(err) != lockNotAvailable {
			return true, err
		}
		if !warned {
			zerolog.Ctx(ctx).Warn().Stringer("table", table).Msg("the reload must alter the table, and waits for the transactions that use it")
			warned = true
		}
		return false, w.exec(ctx, "ROLLBACK TO lock; RELEASE lock")
	})
}

// dependentViews lists our role's populated materialized views that draw on a table or its ancestors, innermost first.
const dependentViews = `
	WITH RECURSIVE drawn(id, depth) AS (
		SELECT id::oid, 0 FROM (SELECT $1::text::regclass UNION SELECT pg_partition_ancestors($1::text::regclass)) tables(id)
		UNION
		SELECT r.ev_class, depth + 1 FROM drawn
		JOIN pg_depend d ON d.refclassid = 'pg_class'::regclass AND d.refobjid = drawn.id AND d.classid = 'pg_rewrite'::regclass
		JOIN pg_rewrite r ON r.oid = d.objid AND r.ev_class <> drawn.id AND depth < 50)
	SELECT c.oid::regclass::text FROM drawn JOIN pg_class c ON c.oid = id
	WHERE relkind = 'm' AND relispopulated AND relowner = (SELECT oid FROM pg_roles WHERE rolname = current_user)
	GROUP BY c.oid ORDER BY max(depth)`

// refreshViews keeps materialized views from holding on to values that the rules now hide.
func (w *writer) refreshViews(ctx context.Context, table lcr.Name) error {
	rows, _ := w.conn.Query(ctx, dependentViews, session.Table(table))
	views, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if len(views) == 0 {
		return err
	}
	return w.exec(ctx, "REFRESH MATERIALIZED VIEW "+strings.Join(views, "; REFRESH MATERIALIZED VIEW "))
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
