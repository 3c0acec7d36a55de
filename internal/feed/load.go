package feed

import (
	"bytes"
	"context"
	"sync"

	"github.com/millrace-db/millrace/internal/apply"
	"github.com/millrace-db/millrace/internal/feed/envelope"
	"github.com/millrace-db/millrace/internal/fold"
	"github.com/millrace-db/millrace/internal/lcr"
)

// load is one table's load under way. Into an empty topic its rows go as they come.
// Otherwise they are put aside, to be set against what the topic has.
type load struct {
	label string
	table *fold.Table
	at    envelope.Event

	mu    sync.Mutex
	stock *stock // nil if the topic was empty
}

func (l *lease) loadOf(table lcr.TableID) *load {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.loads[table]
}

func (l *lease) endLoad(table lcr.TableID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if under := l.loads[table]; under != nil && under.stock != nil {
		under.stock.Close()
	}
	delete(l.loads, table)
}

// Provide takes even a Filled table's topic over at once, since its load is already complete.
func (s *session) Provide(ctx context.Context, table *apply.Table, _ bool) error {
	s.loading = true
	s.endLoad(table.ID)
	label := envelope.Topic(s.Prefix, table.Incoming.Shape.Name)
	before, reached := s.producer.lookUp(label)
	resumes := reached.Load == table.LoadedAt && before.Owner == table.ID && before.Rules == table.Rules
	if !resumes {
		s.producer.setMark(label, mark{})
	}
	t, empty, err := s.claim(ctx, claim{Table: table, form: table.Incoming, rowless: table.Bare, ordered: table.Filled && table.Shape == nil})
	if err != nil {
		return err
	}
	under := &load{label: t.Label, table: fold.NewTable(t.Shape), at: eventAt(table.LoadedAt)}
	switch {
	case table.Bare:
	case empty:
		s.producer.setMark(label, mark{Load: table.LoadedAt})
	case !resumes:
		under.stock = newStock()
	}
	s.mu.Lock()
	s.loads[table.ID] = under
	s.mu.Unlock()
	if table.Created, table.Filled = !table.Bare, table.Filled || table.Bare; !table.Filled || table.Bare || table.Shape == nil {
		table.Form = table.Incoming
		s.edits.putWhole(table)
	}
	s.edits.putTable(table)
	return nil
}

func (s *session) Adopt(ctx context.Context, table *apply.Table) error {
	s.endLoad(table.ID)
	t, _, err := s.claim(ctx, claim{Table: table, form: table.Form, rowless: true})
	if s.edits.putWhole(table); err == nil && table.ByHand {
		s.producer.setMark(t.Label, mark{})
	}
	return err
}

// Copy leaves the commit to the producer's timer, or to the next session that asks for one.
func (s *session) Copy(ctx context.Context, table *apply.Table, chunk *lcr.Chunk) error {
	under := s.loadOf(table.ID)
	w, err := s.writerFor(ctx, under.table)
	if err != nil {
		return err
	}
	if under.stock != nil {
		return under.putAside(w, chunk)
	}
	_, reached := s.producer.lookUp(under.label)
	sent, rows := reached.rowsOf(chunk.Index), 0
	if sent == wholeChunk {
		return nil
	}
	send := func(rows int) error {
		return s.producer.send(s.batch.take(), advance{under.label, func(m mark) mark { return m.withRows(chunk.Index, rows) }})
	}
	event := eventAt(table.LoadedAt)
	for line := range bytes.Lines(chunk.Data) {
		if rows++; rows <= sent {
			continue
		}
		event.After = w.parse(event.After[:0], line)
		if err = w.loaded(&s.batch, &event); err == nil && s.batch.full() {
			err = send(rows)
		}
		if err != nil {
			return err
		}
	}
	return send(wholeChunk)
}

// parse keeps a table without columns from getting one.
func (w *writer) parse(row lcr.Row, line []byte) lcr.Row {
	if len(w.table.Written) == 0 {
		return lcr.Row{}
	}
	return row.AppendCopyLine(line)
}

func (l *load) putAside(w *writer, chunk *lcr.Chunk) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	event := l.at
	for line := range bytes.Lines(chunk.Data) {
		event.After = w.parse(event.After[:0], line)
		key, err := w.keyOf(&w.newKey, event.After)
		if err != nil {
			return w.refuse(&event, err)
		}
		if err := l.stock.want(w.partitionOf(key), key, event.After); err != nil {
			return err
		}
	}
	return nil
}

func (s *session) Finish(ctx context.Context, table *apply.Table) error {
	s.loading = true
	under := s.loadOf(table.ID)
	defer s.endLoad(table.ID)
	if under.stock != nil {
		if err := s.reconcile(ctx, under); err != nil {
			return err
		}
	}
	table.Form = table.Incoming
	s.edits.putWhole(table)
	if table.Bare {
		return nil
	}
	return s.vacate(ctx, table.ID, under.label, table.LoadedAt)
}

// reconcile publishes the difference between a topic and a load. After a crash, less of that is left.
func (s *session) reconcile(ctx context.Context, under *load) error {
	w, err := s.writerFor(ctx, under.table)
	if err != nil {
		return err
	}
	t, _ := s.producer.lookUp(under.label)
	decoder, err := s.takeStock(ctx, under.stock, t)
	if err != nil {
		return err
	}
	// Deletes go first, for a consumer whose own unique keys would refuse the other order.
	if err := s.retractUnwanted(ctx, under.stock, t, decoder, under.at); err != nil {
		return err
	}
	err = under.stock.each(ctx, func(it *item) (err error) {
		event := under.at
		event.After = it.row
		lacking := it.wanted - it.held
		if it.wanted > 0 && it.held > 0 && t.keyed() {
			if lacking, err = it.supersede(decoder, &event); err != nil {
				return err
			}
		}
		for ; lacking > 0 && err == nil; lacking-- {
			if err = w.loaded(&s.batch, &event); err == nil && s.batch.full() {
				err = s.producer.send(s.batch.take())
			}
		}
		return err
	})
	if err != nil {
		return err
	}
	return s.producer.send(s.batch.take())
}

// supersede says whether a load's row has to be written over the record of its key, and makes an update of it where it can.
func (it *item) supersede(decoder *envelope.Decoder, event *envelope.Event) (records int, err error) {
	if it.outdated {
		return 1, nil
	}
	last, err := decoder.Decode(it.value)
	if err != nil || bytes.Equal(last.After, it.row) {
		return 0, err
	}
	event.Op, event.Before = envelope.Update, last.After
	return 1, nil
}
