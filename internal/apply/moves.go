package apply

import (
	"context"
	"fmt"

	"github.com/rs/zerolog"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/offsets"
)

// move is a streaming table's change of tablespace. It pauses the main stream as a fault does, and stops nothing.
type move struct {
	table *Table
	to    string
	at    offsets.LSN
}

func (m *move) commit() offsets.LSN { return m.at }

func (m *move) Error() string {
	return fmt.Sprintf("table %s moved to tablespace %s", m.table.Name, m.to)
}

// moved returns a *move if listing puts a streaming table in another tablespace.
func (r roster) moved(listing lcr.Listing, at offsets.LSN) error {
	table, known := r.tables[listing.ID]
	if !known || table.Phase != Streaming || at.Before(table.From) || table.Tablespace == listing.Tablespace {
		return nil
	}
	return &move{table, listing.Tablespace, at}
}

// followMove records a move that the main stream has come up to. A table that it takes out of the route stays as it is.
func (t *tenure) followMove(ctx context.Context, m *move) error {
	moved := *m.table
	if moved.Tablespace = m.to; t.roster.wants(moved.Listing) {
		return t.store(ctx, amendment{save: []*Table{&moved}}, nil)
	}
	zerolog.Ctx(ctx).Info().Msg(m.Error() + ", and so left the route")
	return t.store(ctx, amendment{forget: []*Table{m.table}}, nil)
}
