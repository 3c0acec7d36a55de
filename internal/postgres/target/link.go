package target

import (
	"context"

	"github.com/rs/zerolog"

	"github.com/millrace-db/millrace/internal/apply"
	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/postgres/ddl"
)

func (w *writer) Link(ctx context.Context, all, fresh []*apply.Table) error {
	if err := w.exec(ctx, lockCatalog); err != nil {
		return err
	}
	var created []lcr.TableID
	for _, table := range fresh {
		if table.Created {
			created = append(created, table.ID)
		}
	}
	definitions := make([]lcr.Table, len(all))
	for i, table := range all {
		// The rules of the tables that it refers to may have changed since its load.
		planned := table.Planned()
		if definitions[i] = *planned; !table.Created || ddl.SameConstraints(table.Shape, planned) {
			continue
		}
		if err := ddl.Rekey(ctx, w.conn, table.Shape, planned); err != nil {
			return withDetail(err)
		}
		table.Shape, created = planned, append(created, table.ID)
		if err := w.saveWhole(ctx, table); err != nil {
			return err
		}
	}
	warnings, err := ddl.Link(ctx, w.conn, definitions, created)
	for _, warning := range warnings {
		zerolog.Ctx(ctx).Warn().Msg(warning)
	}
	return withDetail(err)
}
