package target

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/millrace-db/millrace/internal/apply"
	"github.com/millrace-db/millrace/internal/fold"
	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/postgres/ddl"
	"github.com/millrace-db/millrace/internal/postgres/session"
	"github.com/millrace-db/millrace/internal/retry"
)

// indexMemory lets an index of some millions of rows be sorted in memory.
const indexMemory = `SELECT set_config('maintenance_work_mem', greatest(setting::bigint,
		least(256 * 1024, pg_size_bytes(current_setting('shared_buffers')) / 4096))::text, false)
	FROM pg_settings WHERE name = 'maintenance_work_mem' AND source = 'default'`

func (w *writer) Provide(ctx context.Context, table *apply.Table, mayCreate bool) error {
	if err := w.exec(ctx, lockCatalog); err != nil {
		return err
	}
	if err := w.undoLoad(ctx, table); err != nil {
		return err
	}
	if staged(table) && table.Shape != nil {
		return w.stage(ctx, table)
	}
	shape := table.Incoming.Shape
	exists, err := w.admit(ctx, shape, table.ID)
	switch {
	case err != nil:
	case exists && !table.Bare && !table.Filled:
		err = requireEmpty(ctx, w.conn, shape.Name)
	case !exists && !mayCreate:
		err = retry.Stopf("the target has no table %s, and `instantiate: data` creates none: create it, or leave it out of the route", shape.Name)
	case !exists:
		err = w.create(ctx, shape)
	}
	if err != nil {
		return err
	}
	table.Form, table.Created, table.Filled = table.Incoming, !exists, exists && (table.Bare || table.Filled)
	if err := w.saveWhole(ctx, table); err != nil || !staged(table) {
		return err
	}
	return w.stage(ctx, table)
}

// create first gives an enum that is left from an earlier copy its new labels.
func (w *writer) create(ctx context.Context, shape *lcr.Table) error {
	if slices.ContainsFunc(shape.Needs, func(need lcr.Object) bool { return need.Kind == lcr.ObjectEnum }) {
		if err := ddl.ProvideNeeds(ctx, w.tx, shape); err != nil {
			return err
		}
	}
	return ddl.Create(ctx, w.tx, shape)
}

func (w *writer) Adopt(ctx context.Context, table *apply.Table) error {
	if err := w.exec(ctx, "DROP TABLE IF EXISTS "+session.Table(w.stagingName(table))); err != nil {
		return err
	}
	if exists, err := w.admit(ctx, table.Shape, table.ID); err != nil {
		return err
	} else if !exists {
		return retry.Stopf("the target has no table %s to start from: restore it there, or have it loaded with `millrace instantiate %s`",
			table.Shape.Name, table.Name)
	}
	return w.saveWhole(ctx, table)
}

// admit reports whether the target has a table of that name, and returns a final error if the route cannot use it.
func (w *writer) admit(ctx context.Context, shape *lcr.Table, id lcr.TableID) (exists bool, err error) {
	name := shape.Name
	var plain bool
	var owner *string
	err = w.conn.QueryRow(ctx, `
		SELECT c.relkind = 'r', (SELECT min(route) FROM millrace.tables WHERE relation = c.oid AND (route, table_id) <> ($3, $4))
		FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE n.nspname = $1 AND c.relname = $2`,
		name.Schema, name.Table, w.route(), id).Scan(&plain, &owner)
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		return false, nil
	case err != nil:
		return false, err
	case !plain:
		return true, retry.Stopf("the target's %s is not a plain table: drop it, move it to another schema, or leave it out of the route", name)
	case owner != nil:
		return true, retry.Stopf("the target's table %s is already filled by route %s: "+
			"drop it, move it to another schema, or leave it out of this route", name, *owner)
	}
	_, err = readShape(ctx, w.conn, fold.NewTable(shape))
	return true, err
}

func requireEmpty(ctx context.Context, conn *pgx.Conn, name lcr.Name) error {
	var hasRows bool
	if err := conn.QueryRow(ctx, "SELECT EXISTS (SELECT FROM ONLY "+session.Table(name)+")", pgx.QueryExecModeExec).Scan(&hasRows); err != nil {
		return fmt.Errorf("read the target's table %s: %w", name, err)
	}
	if hasRows {
		return retry.Stopf("the target's table %s already holds rows, and Millrace never empties one unasked: "+
			"if they can go, run TRUNCATE %s there, or name it to `millrace instantiate`, and start again; if they are a copy of the source's, "+
			"give its position to `millrace instantiate --at`; otherwise leave the table out of the route", name, session.Table(name))
	}
	return nil
}

// undoLoad removes what an unfinished load has put in the target.
func (w *writer) undoLoad(ctx context.Context, table *apply.Table) error {
	switch {
	case table.Filled:
		return w.exec(ctx, "DROP TABLE IF EXISTS "+session.Table(w.stagingName(table)))
	case table.Shape == nil || table.Missing:
		return nil
	case table.Created:
		return ddl.Drop(ctx, w.tx, table.Shape)
	}
	return w.empty(ctx, table.Shape.Name)
}

func (w *writer) Forget(ctx context.Context, table *apply.Table) error {
	if err := w.exec(ctx, "DELETE FROM millrace.tables WHERE route = $1 AND table_id = $2", w.route(), table.ID); err != nil {
		return err
	}
	return w.undoLoad(ctx, table)
}

func (w *writer) Copy(ctx context.Context, table *apply.Table, chunk *lcr.Chunk) error {
	into := *table.Incoming.Shape
	if staged(table) {
		into.Name = w.stagingName(table)
	}
	tag, err := w.conn.PgConn().CopyFrom(ctx, bytes.NewReader(chunk.Data), copyStatement(&into))
	if err != nil {
		return withDetail(err)
	}
	return checkCount(tag, int(chunk.Rows))
}

// Indexing implements apply.Target.
func (t *Target) Indexing(table *apply.Table) (steps []apply.Step) {
	if !table.Created || table.Filled {
		return nil
	}
	for _, statement := range ddl.IndexStatements(table.Shape) {
		steps = append(steps, func(ctx context.Context, on apply.Session) error {
			return on.(*writer).buildIndex(ctx, statement)
		})
	}
	return steps
}

func (w *writer) buildIndex(ctx context.Context, statement string) error {
	if !w.indexing {
		statement, w.indexing = indexMemory+";"+statement, true
	}
	return withDetail(w.conn.PgConn().Exec(ctx, statement).Close())
}

func (w *writer) Finish(ctx context.Context, table *apply.Table) error {
	if staged(table) {
		return withDetail(w.replace(ctx, table))
	}
	if statements := ddl.FinishStatements(table.Shape); table.Created && !table.Filled && len(statements) > 0 {
		return withDetail(w.exec(ctx, strings.Join(statements, ";\n")))
	}
	return nil
}
