package ddl

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/postgres/session"
)

// Rekey drops the foreign keys that a table and its ancestors have in old but not in next, which
// is the same table under other tables' new rules. Link adds the new ones, if the table is among the fresh.
func Rekey(ctx context.Context, conn *pgx.Conn, old, next *lcr.Table) error {
	var statements []string
	planned := lineage(next)
	for depth, table := range lineage(old) {
		for _, c := range table.Constraints {
			stays := slices.ContainsFunc(planned[depth].Constraints, func(other lcr.Constraint) bool { return other.Name == c.Name })
			if c.Kind == lcr.ConstraintForeignKey && !stays {
				statements = append(statements, words("ALTER TABLE IF EXISTS", session.Table(table.Name), "DROP CONSTRAINT IF EXISTS", session.Identifier(c.Name)))
			}
		}
	}
	if err := run(ctx, conn, statements...); err != nil {
		return fmt.Errorf("drop the foreign keys of %s that the rules exclude: %w", old.Name, err)
	}
	return nil
}

// SameConstraints reports whether two definitions of a table agree on its constraints and its ancestors'.
func SameConstraints(a, b *lcr.Table) bool {
	return slices.EqualFunc(lineage(a), lineage(b), func(a, b *lcr.Table) bool {
		return slices.EqualFunc(a.Constraints, b.Constraints, func(c, d lcr.Constraint) bool {
			return c.Name == d.Name && c.Definition == d.Definition
		})
	})
}
