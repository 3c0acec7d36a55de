package ddl

import (
	"fmt"
	"slices"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/postgres/session"
)

// part is a constraint, an index, or a constraint with the index that backs it.
type part struct {
	name       string
	constraint lcr.Constraint // zero for an index alone
	index      lcr.Index      // zero for a constraint alone
	essence    string         // equal for parts that differ in name only
}

func (p part) isConstraint() bool { return p.constraint.Kind != "" }

func (p part) isForeignKey() bool { return p.constraint.Kind == lcr.ConstraintForeignKey }

func (p part) hasIndex() bool {
	return p.index.Name != "" || p.constraint.Kind == lcr.ConstraintExclusion
}

// partsOf lists a table's parts, as they would be with its columns renamed.
func partsOf(table *lcr.Table, names map[string]string) []part {
	backed := pairUp(asParts(table.Constraints, nil), asParts(nil, table.Indexes), func(c, i part) bool { return backs(i.index, c.constraint) })
	parts := slices.Concat(backed.dropped, backed.added)
	for _, b := range backed.kept {
		parts = append(parts, part{name: b.old.name, constraint: b.old.constraint, index: b.next.index})
	}
	for i, p := range parts {
		parts[i].essence = fmt.Sprintln(spell(p.constraint.Definition, names), p.constraint.NotValid, spell(p.index.Definition, names), p.index.Unique)
	}
	return parts
}

func asParts(constraints []lcr.Constraint, indexes []lcr.Index) []part {
	var parts []part
	for _, c := range constraints {
		parts = append(parts, part{name: c.Name, constraint: c})
	}
	for _, index := range indexes {
		parts = append(parts, part{name: index.Name, index: index})
	}
	return parts
}

func pairParts(old, next *lcr.Table, columns pairing[lcr.Column]) pairing[part] {
	same := func(a, b part) bool {
		// A column's new type may not suit the other end, which Link copes with.
		retyped := a.isForeignKey() && slices.ContainsFunc(columns.kept, func(c pair[lcr.Column]) bool {
			return isRetyped(c) && slices.Contains(a.constraint.Columns, c.old.Name)
		})
		return a.essence == b.essence && !retyped
	}
	return pairUp(partsOf(old, newNames(columns)), partsOf(next, nil),
		func(a, b part) bool { return same(a, b) && a.name == b.name },
		// A foreign key may have been left out, so it cannot be counted on for a rename.
		func(a, b part) bool { return same(a, b) && !a.isForeignKey() })
}

func (r *reshaping) indexName(name string) string {
	return session.Identifier(r.next.Name.Schema, name)
}

func (r *reshaping) dropForeignKeys() []string { return r.drop(part.isForeignKey) }

func (r *reshaping) dropParts() []string {
	var statements []string
	if r.changesReplicaIdentity() {
		// A column of the identity's index cannot lose its NOT NULL.
		statements = append(statements, r.alter("REPLICA IDENTITY DEFAULT"))
	}
	return append(statements, r.drop(func(p part) bool { return !p.isForeignKey() })...)
}

// drop allows for parts that have gone with a column or with an ancestor's part.
func (r *reshaping) drop(chosen func(part) bool) []string {
	var statements []string
	for _, p := range r.parts.dropped {
		switch {
		case !chosen(p):
		case p.isConstraint():
			statements = append(statements, r.alter("DROP CONSTRAINT IF EXISTS", session.Identifier(p.name)))
		default:
			statements = append(statements, "DROP INDEX IF EXISTS "+r.indexName(p.name))
		}
	}
	return statements
}

func (r *reshaping) renameParts() []string {
	return r.parts.renames(func(p part) string { return p.name }, func(p part, from, to string) string {
		if p.isConstraint() {
			return r.repeatable(r.alter("RENAME CONSTRAINT", session.Identifier(from), "TO", session.Identifier(to)), "undefined_object")
		}
		return words("ALTER INDEX IF EXISTS", r.indexName(from), "RENAME TO", session.Identifier(to))
	})
}

func (r *reshaping) addParts() []string {
	var statements []string
	for _, p := range r.parts.added {
		switch {
		case p.isForeignKey():
		case !p.hasIndex() && r.shared():
			// Until the last sibling's turn, old rows may break it.
			statements = append(statements, tolerate(r.alter(addConstraint(p.constraint)), "duplicate_object", "check_violation"))
		case !p.hasIndex():
			statements = append(statements, r.repeatable(r.alter(addConstraint(p.constraint)), "duplicate_object"))
		case r.shared():
			statements = append(statements, r.addSharedIndex(p)...)
		default:
			only := lcr.Table{Name: r.next.Name}
			if p.isConstraint() {
				only.Constraints = []lcr.Constraint{p.constraint}
			}
			if p.index.Name != "" {
				p.index.Identity = false // left to setReplicaIdentity
				only.Indexes = []lcr.Index{p.index}
			}
			statements = slices.Concat(statements, IndexStatements(&only), FinishStatements(&only))
		}
	}
	return statements
}

// addSharedIndex gives an ancestor an index that becomes valid once each partition has attached its own.
func (r *reshaping) addSharedIndex(p part) []string {
	create := createIndex(p.index, "ONLY "+session.Table(r.next.Name))
	if p.isConstraint() {
		create = r.alterOnly(addConstraint(p.constraint))
	}
	statements := []string{do("BEGIN IF to_regclass(" + session.Literal(r.indexName(p.name)) + ") IS NULL THEN EXECUTE " + session.Literal(create) + "; END IF; END")}
	candidates := slices.Concat(r.below.parts.added, partsOf(r.below.next, nil))
	if i := slices.IndexFunc(candidates, func(c part) bool { return c.essence == p.essence }); i >= 0 {
		statements = append(statements, words("ALTER INDEX", r.indexName(p.name), "ATTACH PARTITION", r.below.indexName(candidates[i].name)))
	}
	return statements
}

func replicaIdentity(table *lcr.Table) string {
	if i := slices.IndexFunc(table.Indexes, func(index lcr.Index) bool { return index.Identity }); i >= 0 {
		return "USING INDEX " + session.Identifier(table.Indexes[i].Name)
	}
	return when(logsFullRows(table), "FULL")
}

func (r *reshaping) changesReplicaIdentity() bool {
	return replicaIdentity(r.old) != replicaIdentity(r.next) ||
		slices.ContainsFunc(r.parts.added, func(p part) bool { return p.index.Identity })
}

func (r *reshaping) setReplicaIdentity() []string {
	if identity := replicaIdentity(r.next); identity != "" && r.changesReplicaIdentity() {
		return []string{r.alter("REPLICA IDENTITY", identity)}
	}
	return nil
}
