package apply

import (
	"context"
	"slices"
	"time"

	"github.com/rs/zerolog"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/loads"
)

// load fills each table that has no load yet, and leaves them all catching up.
func (t *tenure) load(ctx context.Context, tables []*Table) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	m, err := followMarkers(ctx, t.topics)
	for err == nil {
		tables = slices.DeleteFunc(slices.Clone(tables), func(table *Table) bool { return table.Phase == CatchingUp })
		if len(tables) == 0 {
			break
		}
		if load, served := choose(&m.Ledger, tables); load != nil {
			err = t.take(ctx, m, load, served)
			m.askedAt = time.Time{}
			continue
		}
		request := new(lcr.Request)
		for _, table := range tables {
			request.Tables = append(request.Tables, table.need())
		}
		err = m.ask(ctx, request)
	}
	return err
}

// choose returns a load that serves some of tables, with those tables.
func choose(ledger *loads.Ledger, tables []*Table) (chosen *loads.Load, served []*Table) {
	for _, table := range tables {
		if load := ledger.Serving(table.need()); load != nil && (chosen == nil || load == chosen) {
			chosen, served = load, append(served, table)
		}
	}
	return chosen, served
}

// take fills tables from load, or raises their floors above it if Kafka has lost a part of it.
func (t *tenure) take(ctx context.Context, m *markers, load *loads.Load, tables []*Table) error {
	usable, err := t.reaches(ctx, load)
	if err != nil {
		return err
	}
	if !usable {
		for _, table := range tables {
			table.reloadFrom(load.LSN.Next())
		}
		return nil
	}
	zerolog.Ctx(ctx).Info().Int("tables", len(tables)).Stringer("lsn", load.LSN).Msg("loading")
	return t.fill(ctx, m, load, tables)
}

// reaches reports whether Kafka still holds a load's chunks and the trail that follows it.
func (t *tenure) reaches(ctx context.Context, load *loads.Load) (bool, error) {
	trail, err := t.topics.TrailExtent(ctx)
	if err != nil {
		return false, err
	}
	_, chunks, err := t.topics.LoadExtents(ctx)
	if err != nil || load.Source != t.current().Source || !trail.Holds(load.Trail) || len(load.Chunks) != len(chunks) {
		return false, err
	}
	for i, extent := range chunks {
		if !extent.Holds(extent.Bookmark(load.Chunks[i])) {
			return false, nil
		}
	}
	return true, nil
}
