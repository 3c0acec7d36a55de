package apply

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/offsets"
	"github.com/millrace-db/millrace/internal/retry"
	"github.com/millrace-db/millrace/internal/trail"
)

// durableEvery is how often a Buffer hears of progress, which costs the target a flush of its log.
const durableEvery = time.Second

// errWaveOutdated ends a tenure, since only a new lease makes sure that a wave's last commit has landed or never will.
// The next tenure meets the cause again before it starts a wave.
var errWaveOutdated = errors.New("the source changed under a load, which starts again")

// tenure is a route for as long as one lease lasts. It keeps nothing that the target does not.
type tenure struct {
	*Route
	lease  Lease
	topics *trail.Topics
	admin  Session // for the roster, while the main stream's session may be inside a transaction
	roster roster

	wave *wave

	// The main stream's writer shares these.
	progress atomic.Pointer[Progress]
	settled  atomic.Bool // every table is streaming
}

func (t *tenure) current() Progress { return *t.progress.Load() }

func (t *tenure) run(ctx context.Context) (err error) {
	if t.admin, err = t.lease.Open(ctx); err != nil {
		return err
	}
	defer t.admin.Close()
	defer t.stopWave()
	if err := t.resume(ctx); err != nil {
		return err
	}
	for {
		err := t.follow(ctx, nil)
		if err == nil {
			err = t.join(ctx)
		} else if fault, ok := errors.AsType[fault](err); ok {
			// The run that failed may have begun with transactions that are sound.
			t.stopWave()
			if earlier := t.follow(ctx, new(fault.commit())); earlier != nil {
				err = earlier
			}
		} else if floor, lost := lostTrail(err); lost && len(t.roster.streaming()) == 0 {
			if err = errWaveOutdated; t.wave == nil {
				err = t.takeInventory(ctx, floor)
			}
		}
		if err != nil {
			return err
		}
	}
}

// resume takes up the stored state, with a new inventory if the tables must be chosen again.
func (t *tenure) resume(ctx context.Context) error {
	state, err := t.admin.State(ctx)
	if err != nil {
		return err
	}
	t.progress.Store(cmp.Or(state.Progress, new(Progress)))
	t.roster = newRoster(t.Tables, state.Tables)
	t.noteRoster()
	if lapsed := t.roster.lapsed(); len(lapsed) > 0 {
		for _, table := range lapsed {
			zerolog.Ctx(ctx).Info().Stringer("table", table.Name).Msg("the table is gone from the target or from the route")
		}
		unchosen := t.current()
		unchosen.Selection = ""
		if err := t.store(ctx, amendment{forget: lapsed}, &unchosen); err != nil {
			return err
		}
	}
	if t.current().Selection == SelectionKey(t.Tables) {
		return nil
	}
	var floor offsets.LSN
	if len(t.roster.streaming()) > 0 {
		floor = t.current().At.Commit
	}
	return t.takeInventory(ctx, floor)
}

// takeInventory chooses the tables. If none is streaming, the main stream starts over at the inventory.
func (t *tenure) takeInventory(ctx context.Context, floor offsets.LSN) error {
	inventory, err := awaitInventory(ctx, t.topics, floor)
	if err != nil {
		return err
	}
	if same, err := t.admin.IsSource(ctx, inventory.Source); err != nil {
		return err
	} else if same {
		return retry.Stopf("the target is the source's own database: give the route another target")
	}
	for _, pattern := range t.Tables.Unmatched(inventory.Listings) {
		zerolog.Ctx(ctx).Warn().Str("pattern", pattern).Msg("no table of the source matches")
	}
	progress := t.current()
	progress.Selection, progress.ListedAt = SelectionKey(t.Tables), inventory.LSN
	if len(t.roster.streaming()) == 0 {
		if progress.Source != inventory.Source {
			if err := t.store(ctx, amendment{forget: t.roster.unfinished()}, nil); err != nil {
				return err
			}
		}
		progress.Source, progress.AsOf = inventory.Source, time.Now()
		progress.Checkpoint = offsets.Checkpoint{Cursor: offsets.StartAt(inventory.LSN), Hint: inventory.Trail}
	}
	return t.store(ctx, t.roster.reconcile(inventory), &progress)
}

// store commits an amendment, with progress if that is not nil. Progress needs the main stream closed.
func (t *tenure) store(ctx context.Context, a amendment, progress *Progress) error {
	for _, table := range a.forget {
		if err := t.admin.Forget(ctx, table); err != nil {
			return err
		}
	}
	if err := t.admin.Save(ctx, a.save...); err != nil {
		return err
	}
	if err := t.admin.Commit(ctx, progress, false); err != nil {
		return err
	}
	t.roster.amend(a)
	t.noteRoster()
	if progress != nil {
		t.progress.Store(progress)
	}
	return nil
}

func (t *tenure) noteRoster() { t.settled.Store(len(t.roster.unfinished()) == 0) }

// follow runs the main stream until the wave is ready to join or, if until is set, to that boundary.
func (t *tenure) follow(ctx context.Context, until *offsets.LSN) error {
	from := t.current()
	if until != nil && !from.At.Commit.Before(*until) {
		return nil
	}
	session, err := t.lease.Open(ctx)
	if err != nil {
		return err
	}
	defer session.Close()
	tables := t.roster.streaming()
	main, err := openStream(ctx, t.topics, from.Source, from.Checkpoint, tables)
	if err != nil {
		return err
	}
	main.writer, main.commit = newRunWriter(t.Policy, session, main.origins), t.committer(session)
	main.relisted = func(listing lcr.Listing, at offsets.LSN) error { return t.relisted(ctx, listing, at) }
	if until != nil {
		return main.runUntil(ctx, *until)
	}
	if len(tables) > 0 {
		zerolog.Ctx(ctx).Info().Int("tables", len(tables)).Stringer("lsn", from.At).Msg("streaming")
	}
	for err == nil && !t.wave.isOver() {
		// Listings still unread could rule out the loads that a wave would choose.
		if t.wave == nil && !t.settled.Load() && main.seenOpeningEnd() {
			t.startWave(ctx)
		}
		err = main.advance(ctx, t.wave.over())
	}
	return main.closeAfter(err)
}

func (t *tenure) committer(session Session) func(context.Context, run) error {
	var durableAt time.Time
	return func(ctx context.Context, r run) error {
		progress, release := t.current(), t.Buffer != nil && t.settled.Load() && time.Since(durableAt) >= durableEvery
		progress.Checkpoint, progress.AsOf = *r.end, time.Now()
		if r.latest != 0 {
			progress.AsOf = time.UnixMicro(r.latest)
		}
		if len(r.sequences) > 0 {
			if err := session.Advance(ctx, r.sequences); err != nil {
				return err
			}
		}
		if err := session.Commit(ctx, &progress, r.marked || release); err != nil {
			return err
		}
		t.progress.Store(&progress)
		if release {
			durableAt = time.Now()
			t.Buffer.Applied(progress.Checkpoint)
		}
		return nil
	}
}

// relisted stores what a listing means before the checkpoint passes it. Seeing it again changes nothing.
func (t *tenure) relisted(ctx context.Context, listing lcr.Listing, at offsets.LSN) error {
	if err := t.roster.breach(listing, at); err != nil || at.Before(t.current().ListedAt) {
		return err
	}
	a := t.roster.relist(listing)
	if len(a.save)+len(a.forget) == 0 {
		return nil
	}
	if t.wave.has(listing.ID) {
		return errWaveOutdated
	}
	return t.store(ctx, a, nil)
}
