package ddl

import (
	"slices"
	"strings"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/postgres/session"
	"github.com/millrace-db/millrace/internal/retry"
)

// Alter returns the statements that reshape a table in place. After ProvideNeeds,
// one transaction deletes the table's own rows, runs before, inserts the new rows
// and runs after. Link follows, with the table among the fresh ones. Added columns
// come last, so the insert must name its columns.
//
// Both lists are empty if a target cannot tell the definitions apart. A partition's
// ancestors change with it, by statements that its siblings can repeat; the error
// refuses a change that cannot be made so.
func Alter(old, next *lcr.Table) (before, after []string, err error) {
	var levels []*reshaping // the root first
	if staysAttached(old, next) {
		for i := range slices.Backward(next.Ancestors) {
			levels = append(levels, newReshaping(&old.Ancestors[i], &next.Ancestors[i]))
		}
	} else if len(old.Ancestors) > 0 {
		before = append(before, tolerate(alter(old.Ancestors[0].Name, "DETACH PARTITION "+session.Table(old.Name)), "undefined_table"))
	}
	levels = append(levels, newReshaping(old, next))
	for i, r := range levels {
		r.inherited = i > 0
		if i+1 < len(levels) {
			r.below = levels[i+1]
		}
		if reason := r.unrepeatable(); reason != "" {
			return nil, nil, retry.Stopf("cannot reshape the partition %s in place, because %s in %s: "+
				"drop %s on the target, so that all its partitions load afresh", old.Name, reason, r.old.Name, levels[0].old.Name)
		}
	}
	for _, step := range []func(*reshaping) []string{
		(*reshaping).releaseSequences, (*reshaping).move, (*reshaping).disinherit, (*reshaping).dropForeignKeys, (*reshaping).liftFromDropped,
		(*reshaping).dropColumns, (*reshaping).renameColumns, (*reshaping).liftForeignKeys, (*reshaping).dropParts,
		(*reshaping).renameParts, (*reshaping).loosenColumns, (*reshaping).retypeColumns, (*reshaping).replaceSequences,
		(*reshaping).addColumns, (*reshaping).provideLate, (*reshaping).settleColumns, (*reshaping).settleSequences,
		(*reshaping).setOptions,
	} {
		for _, r := range levels {
			before = append(before, step(r)...)
		}
	}
	for _, r := range slices.Backward(levels) {
		after = slices.Concat(after, r.requireValues(), r.addParts(), r.setReplicaIdentity())
	}
	if slices.ContainsFunc(levels, (*reshaping).lifts) {
		after = append(after, do(putBackScript))
	}
	return before, after, nil
}

// staysAttached reports whether a partition keeps its place. If not, it is
// reshaped on its own and Link attaches it.
func staysAttached(old, next *lcr.Table) bool {
	return old.Bound == next.Bound && slices.EqualFunc(old.Ancestors, next.Ancestors, func(a, b lcr.Table) bool {
		return a.ID == b.ID || a.Name == b.Name
	})
}

// reshaping is the change to one table or ancestor.
type reshaping struct {
	old, next *lcr.Table
	columns   pairing[lcr.Column]
	parts     pairing[part]
	inherited bool       // its columns change with its root's
	below     *reshaping // for an ancestor, the next level towards the partition
}

func newReshaping(old, next *lcr.Table) *reshaping {
	r := &reshaping{old: old, next: next, columns: pairColumns(old, next)}
	r.parts = pairParts(old, next, r.columns)
	return r
}

// shared reports whether other partitions hold rows under the table, and repeat its statements.
func (r *reshaping) shared() bool { return r.below != nil }

// unrepeatable names a change to an ancestor that a sibling's repeat would undo or spoil.
func (r *reshaping) unrepeatable() string {
	if !r.shared() {
		return ""
	}
	names := newNames(r.columns)
	switch {
	case spell(r.old.PartitionKey, names) != spell(r.next.PartitionKey, nil) || r.old.Bound != r.next.Bound:
		return "the partitioning has changed"
	case r.columns.reusesName(columnName):
		return "one column has taken another's name"
	case r.parts.reusesName(func(p part) string { return when(p.constraint.Kind != lcr.ConstraintForeignKey, p.name) }):
		return "an index or a constraint has changed under the same name"
	case slices.ContainsFunc(r.columns.added, isIdentity),
		slices.ContainsFunc(r.columns.kept, func(c pair[lcr.Column]) bool { return isIdentity(c.old) != isIdentity(c.next) }):
		return "an identity column has come or gone"
	}
	return ""
}

func (r *reshaping) alter(action ...string) string { return alter(r.next.Name, words(action...)) }

func (r *reshaping) alterOnly(action ...string) string {
	return words("ALTER TABLE ONLY", session.Table(r.next.Name), words(action...))
}

func (r *reshaping) move() []string {
	var statements []string
	at, to := r.old.Name, r.next.Name
	step := func(action string) {
		statements = append(statements, words("ALTER TABLE", when(r.shared(), "IF EXISTS"), session.Table(at), action))
	}
	if at.Schema != to.Schema {
		if at.Table != to.Table {
			// Either name may be taken in the other schema.
			step("RENAME TO " + session.Identifier(spareName(0)))
			at.Table = spareName(0)
		}
		step("SET SCHEMA " + session.Identifier(to.Schema))
		at.Schema = to.Schema
	}
	if at.Table != to.Table {
		step("RENAME TO " + session.Identifier(to.Table))
	}
	return statements
}

// provideLate creates the new needs that use the table, which ProvideNeeds could not.
func (r *reshaping) provideLate() []string {
	var statements []string
	for _, object := range r.next.Needs {
		isNew := !slices.ContainsFunc(r.old.Needs, func(o lcr.Object) bool { return keyOf(o) == keyOf(object) })
		if object.Late && !object.Guessed && isNew && len(object.Statements) > 0 {
			statements = append(statements, tolerate(strings.Join(object.Statements, ";\n"), "duplicate_object"))
		}
	}
	return statements
}

func (r *reshaping) setOptions() []string {
	if slices.Equal(r.old.Options, r.next.Options) {
		return nil
	}
	var statements []string
	for _, option := range r.old.Options {
		name, _, _ := strings.Cut(option, "=")
		statements = append(statements, r.alter("RESET ("+name+")"))
	}
	if len(r.next.Options) > 0 {
		statements = append(statements, r.alter("SET ("+strings.Join(r.next.Options, ", ")+")"))
	}
	return statements
}

// tolerate makes a statement do nothing where it would raise one of the conditions.
func tolerate(statement string, conditions ...string) string {
	return do("BEGIN EXECUTE " + session.Literal(statement) + "; EXCEPTION WHEN " + strings.Join(conditions, " OR ") + " THEN NULL; END")
}

func do(script string) string { return "DO " + session.Literal(script) }
