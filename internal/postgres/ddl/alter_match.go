package ddl

import (
	"fmt"
	"slices"

	"github.com/millrace-db/millrace/internal/lcr"
)

// part is a constraint, an index, or a constraint with the index that backs it.
type part struct {
	name       string
	constraint lcr.Constraint // zero for an index alone
	index      lcr.Index      // zero for a constraint alone
	essence    string         // equal for parts that differ only in name, or in whether they are valid
}

func (p part) exists() bool { return p.name != "" }

// key tells a table's parts apart, since an index may share its name with a check or a foreign key.
func (p part) key() string {
	if p.hasIndex() {
		return indexKey(p.name)
	}
	return constraintKey(p.name)
}

func indexKey(name string) string { return "index " + name }

func constraintKey(name string) string { return "constraint " + name }

func (p part) isConstraint() bool { return p.constraint.Kind != "" }

func (p part) isForeignKey() bool { return p.constraint.Kind == lcr.ConstraintForeignKey }

func (p part) hasIndex() bool {
	return p.index.Name != "" || p.constraint.Kind == lcr.ConstraintExclusion
}

func (p part) refusesRows() bool { return p.index.Unique || p.isConstraint() && !p.isForeignKey() }

// partsOf lists a table's parts, as they would be with its columns renamed.
func partsOf(table *lcr.Table, names map[string]string) []part {
	backed := pairUp(asParts(table.Constraints, nil), asParts(nil, table.Indexes), func(c, i part) bool { return backs(i.index, c.constraint) })
	parts := slices.Concat(backed.dropped, backed.added)
	for _, b := range backed.kept {
		parts = append(parts, part{name: b.old.name, constraint: b.old.constraint, index: b.next.index})
	}
	for i, p := range parts {
		parts[i].essence = fmt.Sprintln(spellConstraint(p.constraint, names), spell(p.index.Definition, names), p.index.Unique)
	}
	return parts
}

// spellConstraint keeps the columns at a foreign key's other end from being taken for the table's own.
func spellConstraint(c lcr.Constraint, names map[string]string) string {
	if c.Kind != lcr.ConstraintForeignKey {
		return spell(c.Definition, names)
	}
	const ownEnd = len("FOREIGN KEY (")
	end := ownEnd + len(columnListPattern.FindString(c.Definition[min(ownEnd, len(c.Definition)):]))
	end = min(end, len(c.Definition))
	return spell(c.Definition[:end], names) + spell(c.Definition[end:], nil)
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

func namesake(parts []part, of part) part {
	return find(parts, func(p part) bool { return sameName(p, of) })
}

func sameName(a, b part) bool { return a.key() == b.key() }

// inherits reports whether a part of the target's table comes from a parent, which alone can drop it.
func (r *reshaping) inherits(p part) bool { return slices.Contains(r.live.Inherited, p.key()) }

// serves reports whether a part can stay as the next one.
func serves(p, next part) bool {
	return p.essence == next.essence && (!next.constraint.NotValid || p.constraint.NotValid)
}

// pairParts returns what has become of Old's parts on the target, and in Next.
func (r *reshaping) pairParts(table *present, name func(column) string) (onTarget, inNext pairing[part]) {
	old := partsOf(r.Old, r.newNames(func(c column) string { return c.old.Name }))
	onTarget = pairUp(old, partsOf(&table.Table, r.newNames(name)),
		sameName,
		func(o, p part) bool { return o.hasIndex() && p.hasIndex() && isAside(p.name, o.name) },
		func(o, p part) bool { return o.essence == p.essence && (p.refusesRows() || r.inherits(p)) })
	inNext = pairUp(old, partsOf(r.Next, nil), func(o, n part) bool { return sameName(o, n) && serves(o, n) }, serves)
	return onTarget, inNext
}

// counterpart returns what a pairing has made of an old part.
func counterpart(p pairing[part], old part) part {
	return find(p.kept, func(k pair[part]) bool { return sameName(k.old, old) }).next
}

// chooseParts leaves out an unchanged part that the target lacks, since the user wants it so.
func (r *reshaping) chooseParts() {
	onTarget, inNext := r.pairParts(r.first, func(c column) string { return c.first.Name })
	r.wanted = map[string]bool{}
	for _, next := range inNext.added {
		// A text also changes when something that it names is renamed.
		r.wanted[next.key()] = r.Created || !namesake(onTarget.dropped, next).exists()
	}
	for _, k := range inNext.kept {
		r.wanted[k.next.key()] = r.exact || counterpart(onTarget, k.old).exists()
	}
}

// matchParts pairs the target's parts with the wanted ones. Dropped are only the route's.
func (r *reshaping) matchParts() (match pairing[part]) {
	onTarget, inNext := r.pairParts(r.live, func(c column) string { return c.live.Name })
	var held []part
	ours := map[string]bool{}
	for _, k := range onTarget.kept {
		held, ours[k.next.key()] = append(held, k.next), true
	}
	for _, p := range onTarget.added {
		// A partition that was awaiting its load has taken parts from its parent that Old knows nothing of.
		held, ours[p.key()] = append(held, p), r.exact && slices.Contains(r.first.Inherited, p.key())
	}
	wanted := slices.DeleteFunc(partsOf(r.Next, nil), func(next part) bool { return !r.wanted[next.key()] })
	unchanged := func(p, next part) bool {
		// A foreign key reads alike on every version, and its other end's name may have passed to another table.
		return !r.exact && (!r.Created || !p.isForeignKey()) && slices.ContainsFunc(inNext.kept, func(k pair[part]) bool {
			return sameName(k.next, next) && sameName(counterpart(onTarget, k.old), p)
		})
	}
	match = pairUp(held, wanted, unchanged,
		func(p, next part) bool { return sameName(p, next) && serves(p, next) },
		func(p, next part) bool { return (ours[p.key()] || r.inherits(p)) && serves(p, next) },
		func(p, next part) bool { return sameName(p, next) && r.inherits(p) && !p.hasIndex() },
		func(p, next part) bool { return r.inherits(p) && p.essence == next.essence })
	match.dropped = slices.DeleteFunc(match.dropped, func(p part) bool { return !ours[p.key()] || r.inherits(p) })
	return match
}
