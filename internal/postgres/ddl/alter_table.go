package ddl

import (
	"context"
	"reflect"
	"slices"
	"strings"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/postgres/session"
	"github.com/millrace-db/millrace/internal/retry"
)

type step func(context.Context) error

// reshaping is a Change under way. Its phases only plan steps.
type reshaping struct {
	*Change
	*alteration
	first, live *present // before the first step, and now
	// exact has the target compared with Next alone, where otherwise only what has changed since Old is due.
	exact    bool
	attached bool // it stays a partition, so its columns change with its root's

	columns  []column
	wanted   map[string]bool // the keys of Next's parts that the target is to have
	missing  map[string]bool // those that it lacked once the drops were over; nil until then
	released []lcr.Name      // sequences that may have no further use
	steps    []step
}

func (r *reshaping) begin() {
	r.first = r.live
	r.exact = r.Created && (r.Reload || replacesNeed(r.Old, r.Next))
	r.attached = r.Parent != 0 && r.live.parent() == r.Parent && (r.Old.Bound == r.Next.Bound || r.live.Bound == r.Next.Bound)
	r.planColumns()
	r.chooseParts()
}

// replacesNeed reports whether some name now stands for another object, so that equal texts may differ in meaning.
func replacesNeed(old, next *lcr.Table) bool {
	return len(pairUp(old.Needs, next.Needs, func(a, b lcr.Object) bool { return keyOf(a) == keyOf(b) && a.ID != b.ID }).kept) > 0
}

func (r *reshaping) plan(s step) { r.steps = append(r.steps, s) }

func (r *reshaping) do(statements ...string) {
	if len(statements) > 0 {
		r.plan(func(ctx context.Context) error { return run(ctx, r.conn, statements...) })
	}
}

// try plans a statement that the target may refuse, and what to run then, if anything.
func (r *reshaping) try(statement string, otherwise ...string) {
	r.plan(func(ctx context.Context) error {
		if refusal, err := attempt(ctx, r.conn, statement); refusal == nil || err != nil {
			return err
		}
		return run(ctx, r.conn, otherwise...)
	})
}

// demand plans statements that test rows. If lagging rows fail them, the last of those to be loaded has them done.
func (r *reshaping) demand(statements ...string) {
	const integrityViolation = "23"
	r.plan(func(ctx context.Context) error {
		refusal, err := attempt(ctx, r.conn, statements...)
		if refusal == nil || err != nil || r.Lagging && strings.HasPrefix(session.State(refusal), integrityViolation) {
			return err
		}
		return refusal
	})
}

// obstructed refuses the change, because of something that the user made.
func (r *reshaping) obstructed(kind, name string) {
	r.plan(func(context.Context) error {
		return retry.Stopf("the target's table %s has a %s %s of its own, and the source now uses that name: rename or drop it on the target",
			r.Next.Name, kind, lcr.Readable(name))
	})
}

func (r *reshaping) alter(action ...string) string { return alter(r.Next.Name, words(action...)) }

func (r *reshaping) alterOnly(action ...string) string {
	return words("ALTER TABLE ONLY", session.Table(r.Next.Name), words(action...))
}

// needs returns Next with the needs that the target may lack, or nil if there are none.
func (r *reshaping) needs() *lcr.Table {
	table := *r.Next
	table.Needs = slices.DeleteFunc(slices.Clone(table.Needs), func(need lcr.Object) bool {
		return !r.exact && slices.ContainsFunc(r.Old.Needs, func(old lcr.Object) bool { return reflect.DeepEqual(old, need) })
	})
	if len(table.Needs) == 0 {
		return nil
	}
	table.Ancestors = slices.Clone(table.Ancestors)
	for i := range table.Ancestors {
		table.Ancestors[i].Needs = nil
	}
	return &table
}

// provide plans what ProvideNeeds had to leave: the table's own sequences, or what uses the table.
func (r *reshaping) provide(late bool) {
	if needs := r.needs(); needs != nil {
		r.plan(func(ctx context.Context) error {
			b := builder{conn: r.conn}
			if err := b.findExisting(ctx, needs); err != nil {
				return err
			}
			return b.provide(ctx, needs, late)
		})
	}
}

// changesPlace reports whether the source has attached or detached the table.
func (r *reshaping) changesPlace() bool {
	parent := func(t *lcr.Table) (id lcr.TableID) {
		if len(t.Ancestors) > 0 {
			id = t.Ancestors[0].ID
		}
		return id
	}
	return r.Old.Bound != r.Next.Bound || parent(r.Old) != parent(r.Next)
}

func (r *reshaping) detach() {
	if r.live.parent() != 0 && !r.attached && (r.changesPlace() || r.Created && r.Parent != 0) {
		r.do(alter(r.live.Ancestors[0].Name, "DETACH PARTITION "+session.Table(r.Next.Name)))
	}
}

// disinherit lets the table change apart from its parents and from the route's children, which each have their own turn.
func (r *reshaping) disinherit() {
	for _, parent := range r.live.Inherits {
		if !slices.Contains(r.Next.Inherits, parent) && (slices.Contains(r.Old.Inherits, parent) || r.exact && len(r.Old.Inherits) > 0) {
			r.do(r.alter("NO INHERIT", session.Table(parent)))
		}
	}
	if !r.live.HasKin {
		return
	}
	// Before this version a child may drop a NOT NULL that it inherits, but could not then join its parent again.
	const bindsNotNull = 18
	upwards := r.changesWhatIsInherited()
	if upwards || slices.ContainsFunc(r.columns, func(c column) bool { return due(r, c, notNull) }) {
		r.plan(func(ctx context.Context) error {
			return r.liftInheritance(ctx, r.Table, upwards || r.atLeast(bindsNotNull))
		})
	}
}

// changesWhatIsInherited reports whether inheritance would pass the change down, or forbid it in a child.
func (r *reshaping) changesWhatIsInherited() bool {
	checks := func(table *lcr.Table) []lcr.Constraint {
		return slices.DeleteFunc(slices.Clone(table.Constraints), func(c lcr.Constraint) bool {
			return c.Kind != lcr.ConstraintCheck && c.Kind != lcr.ConstraintNotNull
		})
	}
	return !slices.EqualFunc(checks(r.Old), checks(r.Next), func(a, b lcr.Constraint) bool { return reflect.DeepEqual(a, b) }) ||
		slices.ContainsFunc(r.matchParts().dropped, func(p part) bool { return !p.hasIndex() }) || slices.ContainsFunc(r.columns, func(c column) bool {
		return c.old.Name != c.next.Name || c.first.Name != c.next.Name && c.fate != keep || c.retyped || c.recomputed || c.old.Generated != c.next.Generated
	})
}

// claimNames clears the names that the table's indexes and sequences are about to take.
func (r *reshaping) claimNames() {
	if claims := append(r.claimsOfParts(), r.claimsOfSequences()...); len(claims) > 0 {
		r.plan(func(ctx context.Context) error { return r.estate.MakeWay(ctx, claims) })
	}
}

func (r *reshaping) setOptions() {
	name := func(option string) string {
		name, _, _ := strings.Cut(option, "=")
		return name
	}
	for _, option := range r.Old.Options {
		if !slices.ContainsFunc(r.Next.Options, func(next string) bool { return name(next) == name(option) }) {
			r.do(r.alter("RESET (" + name(option) + ")"))
		}
	}
	for _, option := range r.Next.Options {
		if !slices.Contains(r.live.Options, option) && !slices.Contains(r.Old.Options, option) {
			r.do(r.alter("SET (" + option + ")"))
		}
	}
}

// conclude tells the caller where the table stands.
func (r *reshaping) conclude() {
	r.Reached, r.Links = r.Next, lcr.Table{ID: r.Next.ID, Name: r.Next.Name, Bound: r.Next.Bound, Constraints: r.keysToLink()}
	if r.Parent != 0 && r.live.parent() == 0 && (r.Created || r.changesPlace()) {
		r.Links.Ancestors = []lcr.Table{{Name: r.Next.Ancestors[0].Name}}
	}
	for _, parent := range r.Next.Inherits {
		if !slices.Contains(r.live.Inherits, parent) && (r.Created || !slices.Contains(r.Old.Inherits, parent)) {
			r.Links.Inherits = append(r.Links.Inherits, parent)
		}
	}
	r.Kept = nil
	for _, c := range r.columns {
		if c.fate == keep && c.onTarget() {
			r.Kept = append(r.Kept, c.live.Name)
		}
	}
	if r.Lagging {
		r.Reached = r.reached()
	}
}

// reached is Next without the demands that lagging rows have failed.
func (r *reshaping) reached() *lcr.Table {
	reached := *r.Next
	reached.Columns, reached.Indexes, reached.Constraints = slices.Clone(reached.Columns), slices.Clone(reached.Indexes), slices.Clone(reached.Constraints)
	for i, next := range reached.Columns {
		if live := columnNamed(r.live.Columns, next.Name); next.NotNull && !live.NotNull {
			reached.Columns[i].NotNull, reached.Columns[i].Identity = false, ""
		}
	}
	missing, unproven := r.pending()
	for _, p := range slices.DeleteFunc(missing, part.isForeignKey) {
		reached.Indexes = slices.DeleteFunc(reached.Indexes, func(index lcr.Index) bool { return index.Name == p.index.Name })
		reached.Constraints = slices.DeleteFunc(reached.Constraints, func(c lcr.Constraint) bool { return c.Name == p.constraint.Name })
	}
	for i, c := range reached.Constraints {
		if p := (part{name: c.Name, constraint: c}); !p.isForeignKey() && namesake(unproven, p).exists() {
			reached.Constraints[i].NotValid = true
		}
	}
	return &reached
}
