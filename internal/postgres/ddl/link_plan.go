package ddl

import (
	"fmt"
	"slices"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/postgres/session"
)

// link joins a table to a parent, or through a foreign key to another table.
type link struct {
	table, parent lcr.Name
	foreignKey    string
}

// attachment puts a partition under its parent.
type attachment struct {
	link
	bound string
	above []lcr.Name // all its ancestors, whose foreign keys it must meet
}

type foreignKey struct {
	link
	lcr.Constraint
}

// linkPlan is every link that involves a fresh table, whether or not the target has it.
type linkPlan struct {
	attachments  []attachment
	inheritances []link
	foreignKeys  []foreignKey
}

// lineage returns a table and then its partitioned ancestors, nearest first.
func lineage(table *lcr.Table) []*lcr.Table {
	tables := []*lcr.Table{table}
	for i := range table.Ancestors {
		tables = append(tables, &table.Ancestors[i])
	}
	return tables
}

func planLinks(all []lcr.Table, fresh []lcr.TableID) linkPlan {
	var (
		plan   linkPlan
		tables []*lcr.Table
	)
	// A partitioned table is as present, and as fresh, as any of its partitions.
	present, isFresh := map[lcr.Name]bool{}, map[lcr.Name]bool{}
	for i := range all {
		line, leafIsFresh := lineage(&all[i]), slices.Contains(fresh, all[i].ID)
		for depth, table := range line {
			if !present[table.Name] {
				present[table.Name] = true
				tables = append(tables, table)
			}
			if leafIsFresh && !isFresh[table.Name] {
				isFresh[table.Name] = true
				plan.attach(table, line[depth+1:])
			}
		}
	}
	for _, table := range tables {
		joins := func(other lcr.Name) bool { return present[other] && (isFresh[table.Name] || isFresh[other]) }
		for _, parent := range table.Inherits {
			if joins(parent) {
				plan.inheritances = append(plan.inheritances, link{table: table.Name, parent: parent})
			}
		}
		for _, c := range table.Constraints {
			if c.Kind == lcr.ConstraintForeignKey && joins(c.References) {
				plan.foreignKeys = append(plan.foreignKeys, foreignKey{link{table: table.Name, foreignKey: c.Name}, c})
			}
		}
	}
	return plan
}

// tables lists those that hold the links, quoted.
func (p *linkPlan) tables() (names []string) {
	for _, a := range p.attachments {
		names = append(names, session.Table(a.table))
	}
	for _, k := range p.inheritances {
		names = append(names, session.Table(k.table))
	}
	for _, key := range p.foreignKeys {
		names = append(names, session.Table(key.table))
	}
	return names
}

func (p *linkPlan) attach(table *lcr.Table, ancestors []*lcr.Table) {
	if len(ancestors) == 0 {
		return
	}
	a := attachment{link: link{table: table.Name, parent: ancestors[0].Name}, bound: table.Bound}
	for _, ancestor := range ancestors {
		a.above = append(a.above, ancestor.Name)
	}
	p.attachments = append(p.attachments, a)
}

// omittedDomainChecks warns of the fresh tables' domain checks that are never
// created. The source does not test a value that an update leaves alone, but a
// target would, each time that Millrace writes the row.
func omittedDomainChecks(all []lcr.Table, fresh []lcr.TableID) []string {
	var warnings []string
	for _, table := range all {
		for _, object := range table.Needs {
			for _, check := range object.NotValid {
				warning := fmt.Sprintf("the check %s of the %s is left out, because it is NOT VALID and replicated values may break it",
					session.Identifier(check), label(object))
				if slices.Contains(fresh, table.ID) && !slices.Contains(warnings, warning) {
					warnings = append(warnings, warning)
				}
			}
		}
	}
	return warnings
}
