package feed

import (
	"context"
	"time"

	"github.com/millrace-db/millrace/internal/apply"
	"github.com/millrace-db/millrace/internal/fold"
	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/offsets"
)

// transactionBytes is how much of one source transaction is held back, so that it commits whole.
const transactionBytes = 4 << 20

var _ apply.Journal = (*session)(nil)

// session keeps its edits of the state until it commits. Its records go to the producer at once.
type session struct {
	*lease
	edits   entries
	writers map[lcr.TableID]*writer
	batch   batch
	// pending have changes in the batch, and appended are the labels of all that have had any since the last commit.
	pending  []*writer
	appended map[string]bool
	loading  bool // it serves a load, whose steps the next lease can repeat
	// unfinished are tables that were forgotten before their first load was through.
	unfinished []lcr.TableID
}

func (s *session) State(context.Context) (apply.State, error) {
	stored, topics := s.producer.snapshot()
	state, err := stored.route(s.orders)
	s.noteMissing(state.Tables, topics)
	return state, err
}

func (s *session) Fulfil(_ context.Context, order int64) error {
	s.edits[fulfilledKey] = encode(order)
	return nil
}

func (s *session) Save(_ context.Context, tables ...*apply.Table) error {
	for _, table := range tables {
		s.edits.putTable(table)
	}
	return nil
}

func (s *session) Forget(_ context.Context, table *apply.Table) error {
	s.endLoad(table.ID)
	if s.edits.dropTable(table.ID); !table.Filled {
		s.unfinished = append(s.unfinished, table.ID)
	}
	return nil
}

func (s *session) Commit(ctx context.Context, progress *apply.Progress, durable bool) error {
	for _, id := range s.unfinished {
		// One that was saved again awaits another load, which will put its topic right.
		if s.edits[keyOf(tableKey, id)] == nil {
			if err := s.vacate(ctx, id, "", offsets.LSN{}); err != nil {
				return err
			}
		}
	}
	if progress != nil {
		s.edits.putProgress(progress)
	}
	err := s.producer.store(s.edits, s.appended)
	// A commit for each table would be most of the work in a load of many.
	if err == nil && (durable || !s.loading) {
		err = s.producer.commit()
	}
	s.edits, s.appended, s.unfinished = entries{}, nil, nil
	return err
}

func (s *session) Close() {}

func (s *session) writerFor(ctx context.Context, table *fold.Table) (w *writer, err error) {
	if w = s.writers[table.ID]; w == nil || w.table != table {
		if w, err = s.newWriter(ctx, table); err == nil {
			s.writers[table.ID] = w
		}
	}
	return w, err
}

func (s *session) Append(ctx context.Context, changes []fold.Change) (err error) {
	var w *writer
	now := time.Now().UnixMicro()
	for i := range changes {
		change := &changes[i]
		if s.batch.size >= transactionBytes || s.batch.full() && change.Commit != changes[i-1].Commit {
			if now, err = time.Now().UnixMicro(), s.send(); err != nil {
				return err
			}
		}
		if w == nil || w.table != change.Table {
			if w, err = s.writerFor(ctx, change.Table); err != nil {
				return err
			}
		}
		if !w.through.Before(positionOf(change)) {
			continue
		}
		if change.Op == lcr.Truncate {
			err = s.truncate(ctx, w, change, now)
		} else {
			err = w.change(&s.batch, change, now)
		}
		if err != nil {
			return err
		}
		if w.through = positionOf(change); !w.pending {
			w.pending, s.pending = true, append(s.pending, w)
		}
	}
	return s.send()
}

func (s *session) send() error {
	if s.appended == nil {
		s.appended = map[string]bool{}
	}
	var advances []advance
	for _, w := range s.pending {
		w.pending, s.appended[w.topic.Label] = false, true
		advances = append(advances, advance{w.topic.Label, func(mark) mark { return mark{Through: w.through} }})
	}
	s.pending = s.pending[:0]
	return s.producer.send(s.batch.take(), advances...)
}

// truncate can be done again after a crash, since no later change is published before it is through.
func (s *session) truncate(ctx context.Context, w *writer, change *fold.Change, now int64) error {
	if err := s.send(); err != nil {
		return err
	}
	t, _ := s.producer.lookUp(w.topic.Label)
	return s.empty(ctx, &t, eventOf(change, now))
}
