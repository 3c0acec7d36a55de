package apply

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rs/zerolog"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/loads"
	"github.com/millrace-db/millrace/internal/retry"
	"github.com/millrace-db/millrace/internal/rules"
)

// load fills each table that has no load yet, and leaves them all catching up.
func (t *tenure) load(ctx context.Context, tables []*Table) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	m, err := t.followMarkers(ctx)
	if err == nil {
		err = t.resumeFill(ctx, m, tables)
	}
	for err == nil {
		tables = slices.DeleteFunc(slices.Clone(tables), func(table *Table) bool { return table.Phase == CatchingUp })
		if len(tables) == 0 {
			break
		}
		if load, served := t.choose(&m.Ledger, tables); load != nil {
			err = t.take(ctx, m, load, served)
			m.askedAt, m.heardAt = time.Time{}, time.Now()
			continue
		}
		request := new(lcr.Request)
		for _, table := range tables {
			request.Tables = append(request.Tables, table.need())
		}
		err = t.wave.idly(func(ctx context.Context) error { return m.ask(ctx, request) })
	}
	return err
}

// choose returns a load that serves some of tables, with those tables.
func (t *tenure) choose(ledger *loads.Ledger, tables []*Table) (chosen *loads.Load, served []*Table) {
	if _, ok := t.admin.(Journal); ok {
		return chooseFinished(ledger, tables)
	}
	for _, table := range tables {
		if load := ledger.Serving(table.need()); load != nil && (chosen == nil || load == chosen) && !awaitsRowType(ledger, table, tables) {
			chosen, served = load, append(served, table)
		}
	}
	return chosen, served
}

// chooseFinished is choose for a target that cannot take rows back. A table stays with the load that it has begun.
// Until a load is through with all its tables it is not chosen, since each choice reads its chunks from the start.
func chooseFinished(ledger *loads.Ledger, tables []*Table) (chosen *loads.Load, served []*Table) {
	for _, table := range tables {
		load := ledger.Serving(table.need())
		if begun := ledger.FinishedAt(table.need(), table.LoadedAt); begun != nil && table.Phase == Loading {
			load = begun
		}
		if load != nil && (chosen == nil || load == chosen) {
			if !table.Bare && load.Ends[table.ID] == nil {
				return nil, nil
			}
			chosen, served = load, append(served, table)
		}
	}
	return chosen, served
}

// take fills tables from load, or raises their floors above it if Kafka has lost a part of it.
func (t *tenure) take(ctx context.Context, m *markers, load *loads.Load, tables []*Table) error {
	if err := t.topics.AdoptLoad(ctx, load.Begin); err != nil {
		return err
	}
	usable, err := t.reaches(ctx, load, tables)
	if err != nil {
		return err
	}
	if !usable {
		for _, table := range tables {
			table.reloadFrom(load.LSN.Next())
		}
		return nil
	}
	if !t.horizon.admitsEarly(load.LSN) {
		if err := t.awaitMain(load.LSN); err != nil {
			return err
		}
	}
	var intakes []*intake
	var withheld error
	for _, table := range tables {
		if in, err := t.newIntake(table, load); errors.Is(err, rules.ErrWithheld) {
			table.reloadFrom(load.LSN.Next())
			withheld = err
		} else if err != nil {
			return err
		} else {
			intakes = append(intakes, in)
		}
	}
	if len(intakes) > 0 {
		zerolog.Ctx(ctx).Info().Int("tables", len(intakes)).Stringer("lsn", load.LSN).Msg("loading")
		err = t.fill(ctx, m, load, nil, intakes)
	}
	if err == nil && withheld != nil {
		t.withheld++
		err = t.wave.idly(t.pauseIfWithheld)
	}
	return err
}

// pauseIfWithheld spares the source one copy after another while capture or snapshot still has older rules.
func (t *tenure) pauseIfWithheld(ctx context.Context) error {
	if t.withheld < 2 {
		return nil
	}
	zerolog.Ctx(ctx).Warn().Msg("a column that the rules need is not being sent: restart capture and snapshot with this file")
	return retry.Sleep(ctx, min(time.Second<<min(t.withheld, 10), 5*time.Minute))
}

// reaches reports whether Kafka still holds the chunks of a load that tables need, and the trail that follows it.
func (t *tenure) reaches(ctx context.Context, load *loads.Load, tables []*Table) (bool, error) {
	trail, err := t.topics.TrailExtent(ctx)
	if err != nil {
		return false, err
	}
	_, chunks, err := t.topics.LoadExtents(ctx)
	if err != nil || load.Source != t.current().Source || !trail.Holds(load.Trail) || len(load.Chunks) != len(chunks) {
		return false, err
	}
	needsRows := slices.ContainsFunc(tables, func(table *Table) bool { return !table.Bare })
	for i, extent := range chunks {
		if needsRows && !extent.Holds(extent.Bookmark(load.Chunks[i])) {
			return false, nil
		}
	}
	return true, nil
}
