package trail

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/offsets"
)

// A scenario writes a trail, and says what a reader must make of it.
type scenario func(s *simulation) outcome

type outcome struct {
	start        offsets.LSN
	events       []string
	expired      int // records that retention has removed
	mayHole      bool
	mustFork     bool
	hintMayBeOff bool
}

var scenarios = map[string]scenario{
	"repeats and two writers": func(s *simulation) outcome {
		s.struggle()
		s.finish()
		start := s.anyBoundary()
		return outcome{start: start, events: s.history.from(start).events(), hintMayBeOff: true}
	},
	"expired trail": func(s *simulation) outcome {
		s.struggle()
		s.finish()
		start := s.anyBoundary()
		return outcome{start: start, events: s.history.from(start).events(), expired: s.IntN(len(s.records)), mayHole: true, hintMayBeOff: true}
	},
	"replaced slot": func(s *simulation) outcome {
		start := s.confirmed
		s.struggle()
		s.confirmed = offsets.Later(s.confirmed, s.anyBoundary())
		s.finish()
		return outcome{start: start, events: s.history.events(), mayHole: true}
	},
	"restored source": func(s *simulation) outcome {
		want := outcome{start: s.confirmed, events: s.history.events(), mustFork: true}
		s.struggle()
		s.finish()
		s.restore()
		s.finish()
		return want
	},
}

// check reads with next until the end of the log or an error.
func (want outcome) check(end offsets.LSN, next func() (*lcr.Batch, error)) (err error) {
	var events []string
	for at := want.start.Boundary(); err == nil && at.Before(end.Boundary()); {
		var batch *lcr.Batch
		if batch, err = next(); batch == nil {
			continue
		}
		if batch.From != at {
			return fmt.Errorf("at %s, got a batch from %s", at, batch.From)
		}
		at = batch.To
		for _, t := range batch.Transactions {
			for _, change := range t.Changes {
				value, _ := change.New.Next()
				events = append(events, string(value.Text()))
			}
			if !t.End.IsZero() {
				events = append(events, "end "+t.End.String())
			}
		}
	}
	_, hole := errors.AsType[*HoleError](err)
	_, fork := errors.AsType[*offsets.ForkError](err)
	switch {
	case hole && want.mayHole:
		want.events = want.events[:min(len(events), len(want.events))]
	case want.mustFork != fork || err != nil && !fork:
		return errors.Join(fmt.Errorf("expected a fork: %t", want.mustFork), err)
	}
	if !slices.Equal(events, want.events) {
		return fmt.Errorf("got  %q\nwant %q", events, want.events)
	}
	return nil
}

// assemble returns the batches that records hold whole.
func assemble(t *testing.T, records [][]byte) (batches []*lcr.Batch) {
	reader := replay(records)
	err := reader.Drain(t.Context(), int64(len(records)), func(record Record) { batches = append(batches, record.Value.(*lcr.Batch)) })
	if err != nil {
		t.Fatal(err)
	}
	return batches
}

func TestRuleKeepsEachPositionOnce(t *testing.T) {
	for name, write := range scenarios {
		t.Run(name, func(t *testing.T) {
			for seed := range uint64(1000) {
				s := newSimulation(seed)
				want := write(s)
				batches, cursor := assemble(t, s.records[want.expired:]), offsets.StartAt(want.start)
				err := want.check(s.history.end(), func() (*lcr.Batch, error) {
					if len(batches) == 0 {
						return nil, errors.New("the trail ended, and no hole was reported")
					}
					batch := batches[0]
					batches = batches[1:]
					verdict, err := batch.Offer(&cursor)
					if verdict == offsets.Hole {
						return nil, &HoleError{From: cursor.At, To: batch.From}
					}
					if verdict != offsets.Keep || err != nil {
						batch = nil
					}
					return batch, err
				})
				if err != nil {
					t.Fatalf("seed %d: %v", seed, err)
				}
			}
		})
	}
}

func TestFollowerKeepsEachPositionOnce(t *testing.T) {
	for name, write := range scenarios {
		t.Run(name, func(t *testing.T) {
			open := startBroker(t)
			for seed := range uint64(25) {
				s := newSimulation(seed)
				if err := follow(t, open(fmt.Sprint("seed", seed)), s, write(s)); err != nil {
					t.Fatalf("seed %d: %v", seed, err)
				}
			}
		})
	}
}

func follow(t *testing.T, topics *Topics, s *simulation, want outcome) error {
	// A follower that misses a hole waits for ever.
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	appendAll(t, topics, s.records...)
	errTrim := topics.Trim(ctx, int64(want.expired), nil)
	extent, err := topics.TrailExtent(ctx)
	if err = errors.Join(errTrim, err); err != nil {
		return err
	}
	from := offsets.Checkpoint{Cursor: offsets.StartAt(want.start)}
	if want.hintMayBeOff {
		from.Hint = extent.Bookmark(s.Int64N(extent.End))
	}
	follower, err := topics.Follow(ctx, testSource, from)
	if err != nil {
		return err
	}
	defer follower.Close()
	return want.check(s.history.end(), func() (*lcr.Batch, error) {
		step, err := follower.Next(ctx)
		if hole, ok := errors.AsType[*HoleError](err); ok {
			for _, batch := range assemble(t, s.records[want.expired:]) {
				if hole.From.Before(batch.Confirmed.Boundary()) && hole.From.Before(batch.From) {
					break // A stale capture may repeat the gap later, but no reader can count on that.
				}
				if !hole.From.Before(batch.From) && hole.From.Before(batch.To) {
					return nil, fmt.Errorf("a hole at %s, though the trail has [%s, %s)", hole.From, batch.From, batch.To)
				}
			}
		}
		return step.Batch, err
	})
}

func TestFollowerRefusesAnotherDatabase(t *testing.T) {
	topics, s := startBroker(t)("site"), newSimulation(0)
	s.finish()
	appendAll(t, topics, s.records...)
	follower, err := topics.Follow(t.Context(), "another", offsets.Checkpoint{})
	if err != nil {
		t.Fatal(err)
	}
	defer follower.Close()
	if _, err = follower.Next(t.Context()); !errors.As(err, new(*SourceError)) {
		t.Fatalf("got %v", err)
	}
}
