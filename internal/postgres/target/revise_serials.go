package target

import (
	"context"
	"slices"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/postgres/ddl"
)

// renameSerials comes before any table is altered, since tables of several families may draw on one sequence.
func (r *tableRevision) renameSerials(ctx context.Context) error {
	rename := func(relation ddl.OID, old, next *lcr.Table) error {
		return r.patiently(ctx, func() error { return ddl.RenameSerials(ctx, r.conn, relation, old, next) })
	}
	for _, a := range r.job.Alter {
		if !a.Created || !losesSequenceName(a.Shape, a.Incoming.Shape) {
			continue
		}
		relation, err := r.relationOf(ctx, a.Table)
		if err == nil {
			err = rename(relation, a.Shape, a.Incoming.Shape)
		}
		if err != nil {
			return err
		}
	}
	for _, form := range r.job.Parents {
		known, err := r.readParent(ctx, form.Shape.ID)
		if err == nil && known.Created && losesSequenceName(known.Shape, form.Shape) {
			err = rename(known.Relation, known.Shape, form.Shape)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func losesSequenceName(old, next *lcr.Table) bool {
	return slices.ContainsFunc(old.Columns, func(was lcr.Column) bool {
		return was.Sequence != lcr.Name{} && !slices.ContainsFunc(next.Columns, func(c lcr.Column) bool { return c.Sequence == was.Sequence })
	})
}
