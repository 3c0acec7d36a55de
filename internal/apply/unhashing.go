package apply

import (
	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/retry"
)

// checkUnhashing refuses, before any load, to take a hash off partitions whose column cannot hold one as
// it was. They change type together but get their rows in turn, so the later ones would still hold hashes.
func (r *Route) checkUnhashing(tables []*Table) error {
	seen := map[lcr.Name]bool{}
	for _, table := range tables {
		if !table.Created || !table.Filled || table.Bare || table.Shape == nil || len(table.Shape.Ancestors) == 0 {
			continue
		}
		plan, err := r.plan(table, table.Definition)
		if err != nil {
			continue // The load brings a newer definition, which the rules may fit.
		}
		column, unhashed := plan.Unhashed(table.Shape)
		if !unhashed {
			continue
		}
		root := table.Shape.Ancestors[len(table.Shape.Ancestors)-1].Name
		if seen[root] {
			return retry.Stopf("the rules no longer hash column %s of the partitioned table %s, which cannot go back to %s in place: "+
				"drop %[2]s on the target and start again, so that all its partitions load afresh, or put the hash back",
				lcr.Readable(column.Name), root, column.Type)
		}
		seen[root] = true
	}
	return nil
}
