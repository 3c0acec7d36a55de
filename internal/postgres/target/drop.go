package target

import (
	"context"
	"fmt"

	"github.com/millrace-db/millrace/internal/postgres/ddl"
	"github.com/millrace-db/millrace/internal/retry"
)

// drop removes the job's dropped tables together, or with keep lets them go, and forgets them.
func (r *tableRevision) drop(ctx context.Context) error {
	doomed, err := r.doomed(ctx)
	if err != nil {
		return err
	}
	// A partition that is detached makes its parent's foreign keys its own, which the second round takes off.
	for round := 0; round < 2 && len(doomed) > 0 && err == nil; round++ {
		err = ddl.Sever(ctx, r.conn, r.estate, doomed)
	}
	if err == nil && !r.keep {
		err = ddl.Drop(ctx, r.conn, r.estate, doomed, false)
	}
	if retry.IsFinal(err) {
		return fmt.Errorf("the source has dropped a table that the target cannot: remove what is in the way, "+
			"or set `schema_changes: keep`, and start again: %w", err)
	}
	for i := 0; i < len(doomed) && err == nil; i++ {
		if r.keep {
			err = r.letGo(ctx, doomed[i])
		} else {
			err = r.exec(ctx, "DELETE FROM millrace.leftovers WHERE relation = $1::int8::oid", doomed[i])
		}
	}
	for i := 0; i < len(r.job.Drop) && err == nil; i++ {
		err = r.forgetState(ctx, r.job.Drop[i])
	}
	if err != nil || len(r.job.DroppedParents) == 0 {
		return err
	}
	return r.exec(ctx, "DELETE FROM millrace.parents WHERE route = $1 AND table_id = ANY ($2)", r.route(), r.job.DroppedParents)
}

// doomed lists the dropped tables that the target has, once their unfinished loads are undone.
func (r *tableRevision) doomed(ctx context.Context) (doomed []ddl.OID, err error) {
	for _, table := range r.job.Drop {
		if err := r.undoLoad(ctx, table); err != nil {
			return nil, err
		}
		if relation, err := r.relationOf(ctx, table); err != nil {
			return nil, err
		} else if relation != 0 && !table.Missing {
			doomed = append(doomed, relation)
		}
	}
	for _, id := range r.job.DroppedParents {
		if p, err := r.readParent(ctx, id); err != nil {
			return nil, err
		} else if p.Relation != 0 {
			doomed = append(doomed, p.Relation)
		}
	}
	return doomed, nil
}
