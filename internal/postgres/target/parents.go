package target

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/rs/zerolog"

	"github.com/millrace-db/millrace/internal/apply"
	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/postgres/ddl"
	"github.com/millrace-db/millrace/internal/postgres/session"
)

// parent is a partitioned table of the target. The route follows it by the source's id, with or without partitions.
type parent struct {
	Relation ddl.OID // 0 if the target has none
	Created  bool
	Shape    *lcr.Table
}

// parentsOf returns the partitioned tables above a table, the root first, each with its own Ancestors.
func parentsOf(form apply.Form) (parents []apply.Form) {
	at := func(table *lcr.Table, i int) *lcr.Table {
		ancestor := table.Ancestors[i]
		ancestor.Ancestors = table.Ancestors[i+1:]
		return &ancestor
	}
	for i := range slices.Backward(form.Shape.Ancestors) {
		parents = append(parents, apply.Form{Definition: at(form.Definition, i), Shape: at(form.Shape, i)})
	}
	return parents
}

func (w *writer) readParent(ctx context.Context, id lcr.TableID) (p parent, err error) {
	err = w.conn.QueryRow(ctx, `SELECT c.oid::int8, created, shape FROM millrace.parents JOIN pg_class c ON c.oid = relation
		WHERE route = $1 AND table_id = $2`, w.route(), id).Scan(&p.Relation, &p.Created, &p.Shape)
	if errors.Is(err, pgx.ErrNoRows) {
		err = nil
	}
	return p, err
}

// saveParent stores the partitioned table that has the shape's name.
func (w *writer) saveParent(ctx context.Context, shape *lcr.Table, created bool) error {
	name := session.Table(shape.Name)
	err := w.exec(ctx, `WITH taken_back AS (DELETE FROM millrace.leftovers WHERE (relation, column_name) = ($3::text::regclass, ''))
		DELETE FROM millrace.parents WHERE route = $1 AND (table_id = $2 OR relation = $3::text::regclass)`, w.route(), shape.ID, name)
	if err != nil {
		return err
	}
	return w.exec(ctx, "INSERT INTO millrace.parents VALUES ($1, $2, $3::text::regclass, $4, $5)", w.route(), shape.ID, name, created, shape)
}

// lockFamily makes the loads of one root's partitions take turns at changing what is above them.
func (w *writer) lockFamily(ctx context.Context, root *lcr.Table) error {
	return w.takeTurn(ctx, session.LockKey("family", w.route(), fmt.Sprint(root.ID)))
}

func (w *writer) takeTurn(ctx context.Context, key int64) error {
	// No reader queues behind this lock, and a turn can be long.
	return w.exec(ctx, fmt.Sprintf(`DO $$ DECLARE usual text := current_setting('lock_timeout'); BEGIN
		SET LOCAL lock_timeout = 0; PERFORM pg_advisory_xact_lock(%d); PERFORM set_config('lock_timeout', usual, true); END $$`, key))
}

// provideParents has the route know each of the partitioned tables under its present name. One that the user
// has made is taken as it is. It returns those that it has created, which it does only with create.
func (e *estate) provideParents(ctx context.Context, parents []apply.Form, create bool) (made []lcr.Table, err error) {
	for _, form := range parents {
		created, err := e.provideParent(ctx, form.Shape, create)
		if err != nil {
			return nil, err
		}
		if created {
			made = append(made, *form.Shape)
		}
	}
	return made, nil
}

func (e *estate) provideParent(ctx context.Context, shape *lcr.Table, create bool) (created bool, err error) {
	known, err := e.readParent(ctx, shape.ID)
	if err != nil {
		return false, err
	}
	if known.Relation != 0 {
		_, err = e.move(ctx, known.Relation, shape.Name, false)
		return false, err
	}
	inTheWay := e.holders
	if create {
		inTheWay = e.clear
	}
	found, err := inTheWay(ctx, ddl.Claim{Name: shape.Name})
	switch {
	case err != nil:
		return false, err
	case len(found) > 0 && found[0].Kind == "p":
		return false, e.saveParent(ctx, shape, false)
	case !create:
		return false, nil
	}
	if err := e.build(ctx, shape); err != nil {
		return false, err
	}
	return true, e.saveParent(ctx, shape, true)
}

// catchUpParents brings the tables above a new partition up to date, if they have no other whose turn would do that.
func (e *estate) catchUpParents(ctx context.Context, form apply.Form) error {
	parents := parentsOf(form)
	if len(parents) == 0 {
		return nil
	}
	if err := e.lockFamily(ctx, parents[0].Shape); err != nil {
		return err
	}
	root, err := e.readParent(ctx, parents[0].Shape.ID)
	if err != nil || root.Relation == 0 || lcr.Alike(root.Shape, parents[0].Shape) {
		return err
	}
	current, stale, err := e.rowsUnder(ctx, root.Relation)
	if err != nil || len(current)+len(stale) > 0 {
		return err
	}
	_, err = (&family{estate: e, parents: parents}).alter(ctx, ddl.Job{Reload: true})
	return err
}

// postpone notes what partitioned tables are to become, once no stale partition hinders that.
func (w *writer) postpone(ctx context.Context, parents ...apply.Form) error {
	for _, form := range parents {
		if err := w.exec(ctx, "UPDATE millrace.parents SET pending = $3 WHERE route = $1 AND table_id = $2", w.route(), form.Shape.ID, form); err != nil {
			return err
		}
	}
	return nil
}

// owe is postpone for those that the target may not have yet.
func (w *writer) owe(ctx context.Context, parents ...apply.Form) error {
	for _, form := range parents {
		err := w.exec(ctx, "INSERT INTO millrace.parents VALUES ($1, $2, NULL, true, $3) ON CONFLICT DO NOTHING", w.route(), form.Shape.ID, form.Shape)
		if err != nil {
			return err
		}
	}
	return w.postpone(ctx, parents...)
}

// settleParents does what was postponed and what no partition's load has done since, and returns what is left to link.
func (e *estate) settleParents(ctx context.Context) (links []lcr.Table, err error) {
	rows, _ := e.conn.Query(ctx, `SELECT pending FROM millrace.parents
		WHERE route = $1 AND pending IS NOT NULL AND (relation IS NULL OR EXISTS (SELECT FROM pg_class WHERE oid = relation))
		ORDER BY coalesce(jsonb_array_length(pending #> '{Shape,ancestors}'), 0)`, e.route())
	pending, err := pgx.CollectRows(rows, pgx.RowTo[apply.Form])
	if err != nil {
		return nil, err
	}
	for _, form := range pending {
		f := &family{estate: e}
		refusal, err := e.refusable(ctx, func() error { return f.settle(ctx, form) })
		if err != nil {
			return nil, err
		}
		if refusal != nil {
			zerolog.Ctx(ctx).Warn().Err(refusal).Stringer("table", form.Shape.Name).Msg("the partitioned table is not yet as the source has it")
		} else {
			links = append(links, f.links...)
		}
	}
	return links, nil
}

// settle creates or alters one partitioned table, under those above it as they are now.
func (f *family) settle(ctx context.Context, form apply.Form) error {
	f.parents = append(parentsOf(form), form)
	for i, above := range f.parents {
		known, err := f.readParent(ctx, above.Shape.ID)
		if err != nil || known.Relation == 0 && above.Shape != form.Shape {
			return err
		}
		if known.Relation == 0 {
			if f.links, err = f.provideParents(ctx, f.parents[i:], true); err != nil {
				return err
			}
			return f.attach(ctx, f.links)
		}
		if _, stale, err := f.rowsUnder(ctx, known.Relation); err != nil || len(stale) > 0 {
			return err
		}
		if above.Shape != form.Shape {
			f.parents[i] = apply.Form{Definition: known.Shape, Shape: known.Shape}
		}
		name, _, err := f.whereabouts(ctx, known.Relation)
		if err != nil {
			return err
		}
		if f.parents[i].Shape.Name = name; above.Shape != form.Shape {
			form.Shape.Ancestors[len(form.Shape.Ancestors)-1-i].Name = name
		}
	}
	if _, err := f.alter(ctx, ddl.Job{Reload: true}); err != nil {
		return err
	}
	return f.attach(ctx, f.links)
}

// childlessParents returns those that have no partition, and await none. Each stands alone, without its Ancestors.
func (w *writer) childlessParents(ctx context.Context) ([]lcr.Table, error) {
	rows, _ := w.conn.Query(ctx, `
		SELECT jsonb_set(shape - 'ancestors', '{name}', jsonb_build_object('schema', nspname, 'table', relname))
		FROM millrace.parents JOIN pg_class c ON c.oid = relation JOIN pg_namespace n ON n.oid = relnamespace
		WHERE route = $1 AND created AND pending IS NULL AND NOT EXISTS (SELECT FROM pg_partition_tree(relation) WHERE isleaf AND relid <> relation)
			AND table_id NOT IN (SELECT (jsonb_array_elements(definition -> 'ancestors') ->> 'id')::int8 FROM millrace.tables
				WHERE route = $1 AND state IN ($2, $3))`, w.route(), apply.Waiting, apply.Loading)
	return pgx.CollectRows(rows, pgx.RowTo[lcr.Table])
}
