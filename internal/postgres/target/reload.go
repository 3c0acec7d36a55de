package target

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/millrace-db/millrace/internal/apply"
	"github.com/millrace-db/millrace/internal/fold"
	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/postgres/ddl"
	"github.com/millrace-db/millrace/internal/postgres/session"
	"github.com/millrace-db/millrace/internal/retry"
)

// A table that readers rely on is reloaded through a staging table, whose rows then replace
// its own in one commit. It stays the same table, so views, grants and foreign keys survive.

// reloading is one table's replacement.
type reloading struct {
	*estate
	table    *apply.Table
	relation ddl.OID
	stash    *stash
	filling  bool // so an error is about its own rows
	unproven bool // those break a NOT VALID check
	retyped  bool // it is the last partition of a table whose columns have changed type
}

func (w *writer) replace(ctx context.Context, table *apply.Table) error {
	if err := w.exec(ctx, "SET LOCAL work_mem = '64MB'"); err != nil {
		return err
	}
	relation, err := w.relationOf(ctx, table)
	if err != nil {
		return err
	}
	if relation == 0 {
		return fmt.Errorf("someone has dropped the target's table %s during its load", table.Shape.Name)
	}
	if err := w.queueIfEntangled(ctx, table, relation); err != nil {
		return err
	}
	r := &reloading{estate: w.newEstate(w.Keep), table: table, relation: relation}
	err = r.refill(ctx)
	if err == nil && (table.Rules != "" || r.retyped) {
		err = w.refreshViews(ctx, table.Incoming.Shape.Name)
	}
	if err == nil {
		err = w.dropStaging(ctx, table)
	}
	if err != nil {
		return err
	}
	table.Form = table.Incoming
	return w.saveWhole(ctx, table)
}

const isEntangled = `
	SELECT EXISTS (SELECT FROM pg_inherits JOIN pg_class c ON c.oid = inhrelid WHERE $1::int8::oid IN (inhrelid, inhparent) AND NOT relispartition)
		OR EXISTS (SELECT FROM pg_depend WHERE refclassid = 'pg_class'::regclass AND classid IN ('pg_rewrite'::regclass, 'pg_proc'::regclass)
			AND refobjid = ANY ($1::int8::oid || ARRAY(SELECT pg_partition_ancestors($1::int8::oid)::oid)))`

// queueIfEntangled has reloads take turns if they may lift the same view, routine or inheritance.
func (w *writer) queueIfEntangled(ctx context.Context, table *apply.Table, relation ddl.OID) error {
	if lcr.Alike(table.Shape, table.Incoming.Shape) {
		return nil
	}
	var entangled bool
	if err := w.conn.QueryRow(ctx, isEntangled, relation).Scan(&entangled); err != nil || !entangled {
		return err
	}
	return w.takeTurn(ctx, session.LockKey("lifting", w.route()))
}

// refill tries the ways that cost readers more only once the others have failed.
func (r *reloading) refill(ctx context.Context) error {
	hasUnproven := slices.ContainsFunc(r.table.Incoming.Shape.Constraints, func(c lcr.Constraint) bool {
		return c.NotValid && c.Kind != lcr.ConstraintForeignKey
	})
	// The stale partitions beside the table change along with it, and give way if their rows or parts cannot.
	ways := []func(context.Context, []ddl.OID) error{nil, r.emptyAll, r.setApart}
	if !r.table.Created { // Nothing would attach a user's tables again.
		ways = ways[:2]
	}
	for {
		f := &family{estate: r.estate, parents: parentsOf(r.table.Incoming), leaves: []apply.Alteration{{Table: r.table}}, makeRoom: ways[0]}
		err := r.patiently(ctx, func() error { return r.try(ctx, f) })
		switch state := session.State(err); {
		case !retry.IsFinal(err):
			return err
		case r.filling && hasUnproven && !r.unproven && (state == pgerrcode.CheckViolation || state == pgerrcode.NotNullViolation):
			r.unproven = true
		case r.filling:
			return err
		case f.lagging && state != "" && len(ways) > 1:
			ways = ways[1:]
		default:
			return fmt.Errorf("the table cannot take its new definition, and keeps its old rows: drop what is in the way, "+
				"or the table itself, and start again: %w", err)
		}
	}
}

func (r *reloading) try(ctx context.Context, f *family) error {
	r.filling = false
	if _, err := r.move(ctx, r.relation, r.table.Incoming.Shape.Name, false); err != nil {
		return err
	}
	// What rules ask of a user's table is the user's to do.
	old, next := r.table.Definition, r.table.Incoming.Definition
	if r.table.Created {
		old, next = r.table.Shape, r.table.Incoming.Shape
	}
	filled := false
	if !lcr.Alike(old, next) {
		var err error
		fill := func(ctx context.Context) error { return r.write(ctx, r.fill) }
		if filled, err = f.alter(ctx, ddl.Job{Reload: true, Clear: r.clear, Fill: fill}); err != nil {
			return err
		}
		r.retyped = len(f.parents) > 0 && !f.lagging && slices.ContainsFunc(next.Columns, func(c lcr.Column) bool {
			return slices.ContainsFunc(old.Columns, func(was lcr.Column) bool { return was.Number == c.Number && was.Type != c.Type })
		})
	}
	if !filled {
		if err := r.write(ctx, r.exchangeRows); err != nil {
			return err
		}
	}
	if r.table.Created { // Link follows for that.
		return nil
	}
	return r.linkTo(ctx, f.links, slices.Collect(maps.Keys(endsOf(f.links))))
}

func (r *reloading) write(ctx context.Context, rows func(context.Context) error) (err error) {
	r.filling = true
	if r.unproven {
		err = ddl.PastUnproven(ctx, r.conn, r.relation, func() error { return rows(ctx) })
	} else {
		err = rows(ctx)
	}
	r.filling = err != nil
	return err
}

func (r *reloading) emptyAll(ctx context.Context, tables []ddl.OID) error {
	var names []lcr.Name
	for _, table := range tables {
		name, _, err := r.whereabouts(ctx, table)
		if err != nil {
			return err
		}
		names = append(names, name)
	}
	return r.empty(ctx, names...)
}

func (r *reloading) setApart(ctx context.Context, tables []ddl.OID) error {
	if err := r.emptyAll(ctx, tables); err != nil {
		return err
	}
	return ddl.Sever(ctx, r.conn, r.estate, tables)
}

// clear takes the table for itself before any long work, so that this is not lost to a reader.
func (r *reloading) clear(ctx context.Context) error {
	if err := r.exec(ctx, "LOCK ONLY "+r.name()); err != nil {
		return err
	}
	return r.deleteRows(ctx, "")
}

func (r *reloading) name() string { return session.Table(r.table.Incoming.Shape.Name) }

func (r *reloading) deleteRows(ctx context.Context, where string) (err error) {
	if r.stash, err = r.stashKept(ctx, r.table, r.relation); err != nil {
		return err
	}
	return r.exec(ctx, "DELETE FROM ONLY "+r.name()+" t "+where)
}

func (r *reloading) fill(ctx context.Context) error {
	if err := r.fillFromStaging(ctx, r.table); err != nil {
		return err
	}
	return r.stash.restore(ctx)
}

// exchangeRows replaces the rows of a table that has its new shape.
func (r *reloading) exchangeRows(ctx context.Context) error {
	// No reader queues behind its locks.
	if err := r.exec(ctx, "SET LOCAL lock_timeout = 0"); err != nil {
		return err
	}
	incoming := fold.NewTable(r.table.Incoming.Shape)
	s, err := readShape(ctx, r.conn, incoming)
	if err != nil {
		return err
	}
	// A column that is no longer written must lose its values too.
	if len(incoming.Key) == 0 || session.Columns(r.table.Shape.Written()) != session.Columns(incoming.Written) {
		if err := r.deleteRows(ctx, ""); err != nil {
			return err
		}
		return r.fill(ctx)
	}
	// Most rows of a reload are usually right already, and stay untouched.
	rows := r.stagedRows(r.table, s)
	sameKey, sameRow := s.likeness()
	if err := r.deleteRows(ctx, fmt.Sprintf("WHERE NOT EXISTS (SELECT FROM %s WHERE %s AND %s)", rows, sameKey, sameRow)); err != nil {
		return err
	}
	err = r.exec(ctx, fmt.Sprintf("%s SELECT * FROM %s WHERE NOT EXISTS (SELECT FROM ONLY %s t WHERE %s)", s.insertInto(), rows, s.name, sameKey))
	if err != nil {
		return err
	}
	return r.stash.restore(ctx)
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

// refreshViews keeps materialized views from holding on to values that the rules now hide, or that stale partitions had.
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
