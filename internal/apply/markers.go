package apply

import (
	"cmp"
	"context"
	"time"

	"github.com/rs/zerolog"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/loads"
	"github.com/millrace-db/millrace/internal/offsets"
	"github.com/millrace-db/millrace/internal/retry"
	"github.com/millrace-db/millrace/internal/trail"
)

// askEvery is how often an unserved request is repeated.
const askEvery = 10 * time.Second

type delivery struct {
	value any // nil if the reader has only moved
	// offsets, for a chunk, are where its reader stands after it.
	offsets   []int64
	partition int
	err       error
}

// deliver passes on what reader reads until ctx ends, and then closes it.
func deliver(ctx context.Context, reader *trail.Reader) <-chan delivery {
	deliveries := make(chan delivery)
	go func() {
		defer reader.Close()
		for err := error(nil); err == nil; {
			var record trail.Record
			record, err = reader.Step(ctx)
			select {
			case deliveries <- delivery{record.Value, reader.ChunkOffsets(), record.ChunkPartition(), err}:
			case <-ctx.Done():
				return
			}
		}
	}()
	return deliveries
}

// markers is a ledger that follows the loads topic for as long as its context lasts.
type markers struct {
	loads.Ledger
	topics  *trail.Topics
	arrived <-chan delivery
	askedAt time.Time
	heardAt time.Time   // when something last arrived from the loads topic, or the wait for it began
	floor   offsets.LSN // what insist raises requests to
}

func (t *tenure) followMarkers(ctx context.Context) (*markers, error) {
	m := &markers{topics: t.topics, heardAt: time.Now(), Ledger: loads.Ledger{Ceiling: t.Until}}
	reader, err := t.topics.ReadMarkers(ctx, m.Add)
	if err != nil {
		return nil, err
	}
	m.arrived = deliver(ctx, reader)
	return m, nil
}

// send writes request, unless one went out a moment ago.
func (m *markers) send(ctx context.Context, request *lcr.Request) error {
	if time.Since(m.askedAt) < askEvery {
		return nil
	}
	m.askedAt = time.Now()
	return m.topics.Request(ctx, request)
}

// ask sends request and waits for the next marker, or for the time to ask again.
func (m *markers) ask(ctx context.Context, request *lcr.Request) error {
	if m.Passed {
		return retry.Stopf("Kafka holds no load from before %s that the trail continues, so the target cannot be brought to that point: "+
			"choose a later one", m.Ceiling)
	}
	request, err := m.insist(ctx, request)
	if err == nil {
		err = m.send(ctx, request)
	}
	if err != nil {
		return err
	}
	select {
	case next := <-m.arrived:
		m.Add(next.value)
		m.heardAt = time.Now()
		return next.err
	case <-time.After(min(askEvery-time.Since(m.askedAt), cmp.Or(m.topics.Patience(), askEvery))):
		zerolog.Ctx(ctx).Warn().Msg("still waiting for snapshot: is it running?")
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// awaitInventory returns an inventory at or above floor that the trail reaches back to.
func (t *tenure) awaitInventory(ctx context.Context, floor offsets.LSN) (*lcr.Inventory, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	m, err := t.followMarkers(ctx)
	for err == nil {
		if newest := m.Inventory; newest != nil && !newest.LSN.Before(floor) {
			if err := t.topics.AdoptInventory(ctx, newest); err != nil {
				return nil, err
			}
			extent, err := t.topics.TrailExtent(ctx)
			if err != nil || extent.Holds(newest.Trail) {
				return newest, err
			}
			floor, m.askedAt = newest.LSN.Next(), time.Time{}
		}
		err = m.ask(ctx, &lcr.Request{Inventory: true, Floor: floor})
	}
	return nil, err
}
