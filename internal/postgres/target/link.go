package target

import (
	"context"

	"github.com/rs/zerolog"

	"github.com/millrace-db/millrace/internal/apply"
	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/postgres/ddl"
)

func (w *writer) Link(ctx context.Context, all, fresh []*apply.Table) error {
	definitions := make([]lcr.Table, len(all))
	for i, table := range all {
		definitions[i] = *table.Shape
	}
	var created []lcr.TableID
	for _, table := range fresh {
		if table.Created {
			created = append(created, table.ID)
		}
	}
	if err := w.exec(ctx, lockCatalog); err != nil {
		return err
	}
	warnings, err := ddl.Link(ctx, w.conn, definitions, created)
	for _, warning := range warnings {
		zerolog.Ctx(ctx).Warn().Msg(warning)
	}
	return withDetail(err)
}
