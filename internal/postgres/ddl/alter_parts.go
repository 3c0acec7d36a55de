package ddl

import (
	"context"
	"slices"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/postgres/session"
)

func (r *reshaping) indexName(name string) lcr.Name {
	return lcr.Name{Schema: r.Next.Name.Schema, Table: name}
}

func (r *reshaping) dropForeignKeys() {
	for _, p := range r.matchParts().dropped {
		if p.isForeignKey() {
			r.do(r.dropPart(p))
		}
	}
}

func (r *reshaping) dropParts() {
	if replicaIdentity(&r.live.Table) != "" && r.changesReplicaIdentity() {
		// A column of the identity's index cannot lose its NOT NULL.
		r.do(r.alter("REPLICA IDENTITY DEFAULT"))
	}
	for _, p := range r.matchParts().dropped {
		if p.index.Unique {
			index := []string{session.Table(r.indexName(p.name))}
			r.plan(func(ctx context.Context) error { return r.liftForeignKeys(ctx, r.Table, index, nil) })
		}
		r.do(r.dropPart(p))
	}
}

func (r *reshaping) dropPart(p part) string { return dropPart(r.Next.Name, p) }

func dropPart(table lcr.Name, p part) string {
	if p.isConstraint() {
		return alter(table, "DROP CONSTRAINT "+session.Identifier(p.name))
	}
	return "DROP INDEX " + session.Identifier(table.Schema, p.name)
}

// renamed lists the parts that get another name. A user's part keeps its own until the source's changes.
func (r *reshaping) renamed(match pairing[part]) []pair[part] {
	old := partsOf(r.Old, nil)
	return slices.DeleteFunc(slices.Clone(match.kept), func(k pair[part]) bool {
		return sameName(k.old, k.next) || r.inherits(k.old) && !k.old.hasIndex() ||
			!r.Created && namesake(old, k.next).exists() && !namesake(old, k.old).exists() && !isAside(k.old.name, k.next.name)
	})
}

// claimsOfParts also settles which parts are to be added, since Old's names are about to lose their meaning.
func (r *reshaping) claimsOfParts() (claims []Claim) {
	match := r.matchParts()
	held, coming, renamed := partsOf(&r.live.Table, nil), slices.Clone(match.added), r.renamed(match)
	r.missing = map[string]bool{}
	for _, p := range match.added {
		r.missing[p.key()] = true
	}
	for _, k := range renamed {
		coming = append(coming, k.next)
	}
	for _, p := range coming {
		switch {
		case slices.ContainsFunc(renamed, func(k pair[part]) bool { return sameName(k.old, p) }):
		case p.hasIndex():
			claims = append(claims, Claim{Name: r.indexName(p.name)})
		case namesake(held, p).exists() && !r.inherits(p):
			r.obstructed("constraint", p.name)
		}
	}
	return claims
}

func (r *reshaping) renameParts() {
	var indexes, constraints [][2]string
	for _, k := range r.renamed(r.matchParts()) {
		if k.old.hasIndex() {
			indexes = append(indexes, [2]string{k.old.name, k.next.name})
		} else {
			constraints = append(constraints, [2]string{k.old.name, k.next.name})
		}
	}
	r.do(renameAll(constraints, r.renameConstraint)...)
	r.do(renameAll(indexes, func(from, to string) string {
		return words("ALTER INDEX", session.Table(r.indexName(from)), "RENAME TO", session.Identifier(to))
	})...)
}

func (r *reshaping) renameConstraint(from, to string) string {
	return r.alter("RENAME CONSTRAINT", session.Identifier(from), "TO", session.Identifier(to))
}

// pending returns the wanted parts that the target lacks, and those that it has yet to validate.
func (r *reshaping) pending() (missing, unproven []part) {
	held, old, lacking := partsOf(&r.live.Table, nil), partsOf(r.Old, nil), r.missing
	if lacking == nil {
		lacking = map[string]bool{}
		for _, p := range r.matchParts().added {
			lacking[p.key()] = true
		}
	}
	for _, next := range partsOf(r.Next, nil) {
		p, was := namesake(held, next), namesake(old, next)
		if lacking[next.key()] && !p.exists() {
			missing = append(missing, next)
		} else if p.constraint.NotValid && !next.constraint.NotValid && (r.exact || !was.exists() || was.constraint.NotValid) {
			unproven = append(unproven, next)
		}
	}
	return missing, unproven
}

func (r *reshaping) keysToLink() (keys []lcr.Constraint) {
	missing, unproven := r.pending()
	for _, p := range append(missing, unproven...) {
		if p.isForeignKey() {
			keys = append(keys, p.constraint)
		}
	}
	return keys
}

func (r *reshaping) addParts() {
	missing, unproven := r.pending()
	if missing = slices.DeleteFunc(missing, part.isForeignKey); len(missing) > 0 {
		r.provide(true)
	}
	for _, p := range missing {
		if !p.hasIndex() {
			r.demand(r.alter(addConstraint(p.constraint)))
			continue
		}
		only := lcr.Table{Name: r.Next.Name, PartitionKey: r.Next.PartitionKey}
		if p.isConstraint() {
			only.Constraints = []lcr.Constraint{p.constraint}
		}
		if p.index.Name != "" {
			p.index.Identity = false // left to setReplicaIdentity
			only.Indexes = []lcr.Index{p.index}
		}
		r.demand(append(IndexStatements(&only), FinishStatements(&only)...)...)
	}
	for _, p := range slices.DeleteFunc(unproven, part.isForeignKey) {
		r.demand(r.alter("VALIDATE CONSTRAINT", session.Identifier(p.name)))
	}
}

func identityIndex(table *lcr.Table) string {
	return find(table.Indexes, func(index lcr.Index) bool { return index.Identity }).Name
}

// replicaIdentity is a table's setting as it stands, or "" for the default.
func replicaIdentity(table *lcr.Table) string {
	if index := identityIndex(table); index != "" {
		return "USING INDEX " + session.Identifier(index)
	}
	return when(table.FullOldRows, "FULL")
}

// wantedIdentity is the setting that a target gets for a definition.
func wantedIdentity(table *lcr.Table) string {
	return when(!table.FullOldRows || logsFullRows(table), replicaIdentity(table))
}

// changesReplicaIdentity leaves the setting alone where the user has chosen another.
func (r *reshaping) changesReplicaIdentity() bool {
	old, next, first := wantedIdentity(r.Old), wantedIdentity(r.Next), replicaIdentity(&r.first.Table)
	index := identityIndex(r.Next)
	rebuilt := index != "" && slices.ContainsFunc(r.matchParts().dropped, func(p part) bool { return p.key() == indexKey(index) })
	return (old != next || rebuilt || first != replicaIdentity(&r.live.Table)) && (first == old || r.Created && first != "FULL")
}

func (r *reshaping) setReplicaIdentity() {
	identity, index := wantedIdentity(r.Next), identityIndex(r.Next)
	held := index == "" || slices.ContainsFunc(r.live.Indexes, func(i lcr.Index) bool { return i.Name == index })
	if identity != "" && held && identity != replicaIdentity(&r.live.Table) && r.changesReplicaIdentity() {
		r.do(r.alter("REPLICA IDENTITY", identity))
	}
}
