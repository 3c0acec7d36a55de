package ddl

import (
	"context"
	"fmt"
	"slices"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/postgres/session"
)

// ownStorageScript stands in for SET STORAGE DEFAULT, which PostgreSQL 15 lacks.
const ownStorageScript = `BEGIN EXECUTE %s || (
	SELECT CASE typstorage WHEN 'p' THEN ' PLAIN' WHEN 'm' THEN ' MAIN' WHEN 'e' THEN ' EXTERNAL' ELSE ' EXTENDED' END
	FROM pg_type WHERE oid = %s::regtype); END`

func onColumn(c column, action ...string) string {
	return words("ALTER COLUMN", session.Identifier(c.live.Name), words(action...))
}

func defaultOf(c lcr.Column) string { return c.Default }

func notNull(c lcr.Column) bool { return c.NotNull }

// ownColumns are those that the table changes by itself.
func (r *reshaping) ownColumns() []column {
	if r.attached {
		return nil
	}
	return r.columns
}

// renameColumns also moves aside a column that is leaving, if another needs its name.
func (r *reshaping) renameColumns() {
	var renames [][2]string
	needed := func(name string) bool { return columnNamed(r.Next.Columns, name).Name != "" }
	rename := func(c column, to string) { renames = append(renames, [2]string{c.live.Name, to}) }
	for _, c := range r.ownColumns() {
		holder := columnNamed(r.live.Columns, c.next.Name)
		switch {
		case holder.Name != "" && !slices.ContainsFunc(r.columns, func(other column) bool { return other.live.Name == holder.Name }):
			r.obstructed("column", holder.Name)
		case !c.onTarget():
		case c.inNext() && c.live.Name != c.next.Name:
			rename(c, c.next.Name)
		case !c.inNext() && needed(c.live.Name):
			rename(c, FreeName(c.live.Name, func(name string) bool { return needed(name) || columnNamed(r.live.Columns, name).Name != "" }))
		}
	}
	r.do(renameAll(renames, func(from, to string) string {
		return r.alter("RENAME COLUMN", session.Identifier(from), "TO", session.Identifier(to))
	})...)
}

// liftFromColumns lifts what would keep a column from going, or from changing its type.
func (r *reshaping) liftFromColumns() {
	var changing, retyped []string
	for _, c := range r.ownColumns() {
		if c.onTarget() && (c.retyped || c.fate == drop || c.fate == keep && r.live.Bases[c.live.Name] != "") {
			changing = append(changing, c.live.Name)
		}
		if c.retyped && r.Reload { // The server would test its foreign keys while the table is empty.
			retyped = append(retyped, c.live.Name)
		}
	}
	if changing != nil {
		r.plan(func(ctx context.Context) error { return r.liftDependents(ctx, []OID{r.Table}, changing) })
	}
	if retyped != nil {
		r.plan(func(ctx context.Context) error { return r.liftForeignKeys(ctx, r.Table, nil, retyped) })
	}
}

// loosenColumns removes what has gone from the columns that stay, or would hinder a later step.
func (r *reshaping) loosenColumns() {
	for _, c := range r.columns {
		if c.fate == keep && c.old.Name != "" && c.onTarget() {
			r.retire(c)
		}
		if c.fate != follow || !c.onTarget() {
			continue
		}
		if !r.attached && c.live.Generated && !c.next.Generated {
			r.do(r.alter(onColumn(c, "DROP EXPRESSION")))
		}
		if !r.attached && c.recomputed && r.readsChanging(c.first.Expression) {
			r.do(r.alter(onColumn(c, "SET EXPRESSION AS (NULL)")))
		}
		if isIdentity(c.live) && due(r, c, isIdentity) {
			r.do(r.alter(onColumn(c, "DROP IDENTITY")))
		}
		switch {
		case c.live.Generated || c.next.Generated:
		case c.retyped && !r.attached && !isIdentity(c.live) && (r.exact || c.old.Default != "" || r.live.PartitionKey != ""):
			r.do(r.alter(onColumn(c, "DROP DEFAULT")))
		case c.live.Default != "" && due(r, c, defaultOf):
			r.do(r.alterOnly(onColumn(c, "DROP DEFAULT")))
		}
		if c.live.NotNull && due(r, c, notNull) {
			r.do(r.alter(onColumn(c, "DROP NOT NULL")))
		}
	}
}

// retire leaves a column with its values, and with none in later rows.
func (r *reshaping) retire(c column) {
	switch {
	case c.live.Generated && !r.attached:
		r.do(r.alter(onColumn(c, "DROP EXPRESSION")))
	case isIdentity(c.live):
		r.do(r.alter(onColumn(c, "DROP IDENTITY")))
	case c.live.Default != "":
		r.do(r.alter(onColumn(c, "DROP DEFAULT")))
	}
	if c.live.NotNull {
		r.do(r.alter(onColumn(c, "DROP NOT NULL")))
	}
}

func (r *reshaping) dropColumns() {
	// A generated column holds those that it reads in place.
	for _, generated := range []bool{true, false} {
		for _, c := range r.ownColumns() {
			if c.fate == drop && c.onTarget() && c.live.Generated == generated {
				r.do(r.alter("DROP COLUMN", session.Identifier(c.live.Name)))
			}
		}
	}
}

// retypeColumns changes all together, since a constraint may compare two of them.
func (r *reshaping) retypeColumns() {
	retype := func(casts string) []string {
		var actions []string
		for _, c := range r.ownColumns() {
			if c.retyped {
				actions = append(actions, onColumn(c, "TYPE", c.next.Type, when(c.next.Collation != "", "COLLATE", c.next.Collation),
					when(casts != "" && !c.live.Generated, "USING", session.Identifier(c.live.Name)+casts+c.next.Type)))
			} else if base := r.live.Bases[c.live.Name]; c.fate == keep && base != "" { // A domain may forbid NULL.
				actions = append(actions, onColumn(c, "TYPE", base))
			}
		}
		return alterAll(r.Next.Name, actions)
	}
	if exactly := retype(""); exactly == nil || !r.Reload {
		r.do(exactly...)
	} else {
		// Other partitions keep their rows until their turn. The way through text is open between any two types.
		r.try(retype("::")[0], retype("::pg_catalog.text::")[0])
	}
}

func (r *reshaping) addColumns() {
	var added, last []column
	for _, c := range r.ownColumns() {
		if c.fate == add {
			added = append(added, c)
		}
	}
	for i, c := range added {
		if c.next.Generated && slices.ContainsFunc(added[i+1:], func(later column) bool { return reads(c.next.Expression, later.next.Name) }) {
			last = append(last, c)
		} else {
			r.addColumn(c)
		}
	}
	for _, c := range last {
		r.addColumn(c)
	}
}

// addColumn gives present rows their value as a default that is a constant, which takes no rewrite.
func (r *reshaping) addColumn(c column) {
	value, filled := r.Backfills[c.next.Name]
	bare := c.next
	bare.NotNull, bare.Identity, c.live.Name = bare.NotNull && filled, "", c.next.Name
	if bare.Generated {
		r.provide(true)
		r.do(r.alter("ADD COLUMN", columnDefinition(bare)))
		return
	}
	literal := "NULL" // and not its domain's default
	if filled {
		literal = session.Literal(value)
	}
	r.do(r.alter("ADD COLUMN", columnDefinition(bare), "DEFAULT", literal), r.alter(onColumn(c, "DROP DEFAULT")))
}

func (r *reshaping) settleColumns() {
	if slices.ContainsFunc(r.columns, func(c column) bool { return c.next.Default != "" && due(r, c, defaultOf) }) {
		r.provide(false)
		r.provide(true)
	}
	for _, c := range r.columns {
		set := func(setting ...string) string { return r.alterOnly(onColumn(c, "SET", words(setting...))) }
		if r.getsExpression(c) {
			r.provide(true)
			r.do(r.alter(onColumn(c, "SET EXPRESSION AS ("+c.next.Expression+")")))
		}
		if c.next.NotNull && due(r, c, notNull) {
			if c.next.NotNullName != "" { // Partitions take the name now, and cannot be given it later.
				r.try(r.alter("ADD CONSTRAINT", session.Identifier(c.next.NotNullName), "NOT NULL", session.Identifier(c.live.Name)))
			}
			r.demand(r.alter(onColumn(c, "SET NOT NULL")))
		}
		switch {
		case c.next.Default == "" && c.live.Default != "" && due(r, c, defaultOf):
			r.do(r.alterOnly(onColumn(c, "DROP DEFAULT")))
		case c.next.Default == "" || c.live.Generated || c.live.Identity != "" || !due(r, c, defaultOf):
		case c.fate == add || c.retyped: // The partitions that have no turn here lack it too.
			r.do(r.alter(onColumn(c, "SET DEFAULT", c.next.Default)))
		default:
			r.do(set("DEFAULT", c.next.Default))
		}
		if due(r, c, func(c lcr.Column) string { return c.Compression }) {
			r.do(set("COMPRESSION", c.next.Compression, when(c.next.Compression == "", "DEFAULT")))
		}
		switch {
		case !due(r, c, func(c lcr.Column) string { return c.Storage }):
		case c.next.Storage == "":
			r.do(do(fmt.Sprintf(ownStorageScript, session.Literal(set("STORAGE")), session.Literal(c.live.Type))))
		default:
			r.do(set("STORAGE", c.next.Storage))
		}
	}
}

// getsExpression is true for a partition only if its expression is its own, and not what its root has just given it.
func (r *reshaping) getsExpression(c column) bool {
	if r.attached {
		return c.live.Generated && r.atLeast(setsExpressions) && due(r, c, func(c lcr.Column) string { return c.Expression })
	}
	return c.recomputed
}

// nameNotNulls does what it can: a partition cannot rename what it inherits, and no row depends on it.
func (r *reshaping) nameNotNulls() {
	name := func(c lcr.Column) string { return c.NotNullName }
	var renames [][2]string
	for _, c := range r.columns {
		if name(c.live) != "" && name(c.next) != "" && due(r, c, name) && !slices.Contains(r.live.Inherited, constraintKey(name(c.live))) {
			renames = append(renames, [2]string{name(c.live), name(c.next)})
		}
	}
	if len(renames) > 0 {
		r.try(script(renameAll(renames, r.renameConstraint)))
	}
}
