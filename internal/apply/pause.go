package apply

import (
	"context"
	"errors"
	"time"

	"github.com/rs/zerolog"
)

// pausePatience is how long streaming tables wait for a wave to pause, which it cannot while it builds an index.
const pausePatience = 10 * time.Second

var (
	// errInTheWay closes the main stream at a change of one of the wave's tables. It meets the change again before the next wave starts.
	errInTheWay = errors.New("a table has changed under its load")
	errPaused   = errors.New("the wave has paused")
)

// pauseWave ends the wave between its transactions, so that the next can go on with the tables that have not changed.
func (t *tenure) pauseWave(ctx context.Context) error {
	var patience <-chan time.Time
	if len(t.roster.streaming()) > 0 {
		patience = time.After(pausePatience)
	}
	zerolog.Ctx(ctx).Info().Msg(errInTheWay.Error() + ", which starts again")
	t.wave.pause(errPaused)
	select {
	case <-t.wave.over():
	case <-patience:
		return errWaveOutdated
	}
	err := t.wave.err
	if t.stopWave(); err != nil && !errors.Is(err, errPaused) {
		return errWaveOutdated
	}
	return t.recallTables(ctx)
}

// idly runs a wait that writes nothing to the target, and cuts it short if the wave is to pause.
func (w *wave) idly(wait func(context.Context) error) error {
	err := wait(w.unpaused)
	if err != nil && w.unpaused.Err() != nil {
		return context.Cause(w.unpaused)
	}
	return err
}

// resumeFill goes on with the load that the last wave paused in, for those of tables that are still as it left them.
func (t *tenure) resumeFill(ctx context.Context, m *markers, tables []*Table) error {
	paused := t.paused
	if t.paused = nil; paused == nil {
		return nil
	}
	load := m.Load(paused.load.Load)
	var intakes []*intake
	for _, table := range tables {
		if in := paused.open[table.ID]; in != nil && load != nil && table.Phase == Loading {
			*table, in.Table = *in.Table, table
			intakes = append(intakes, in)
		}
	}
	if intakes == nil {
		return nil
	}
	load.Begin = paused.load.Begin // which has a mirror's own offsets
	return t.fill(ctx, m, load, paused.read, intakes)
}
