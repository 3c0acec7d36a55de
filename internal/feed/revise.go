package feed

import (
	"context"
	"errors"
	"slices"

	"github.com/millrace-db/millrace/internal/apply"
	"github.com/millrace-db/millrace/internal/feed/envelope"
	"github.com/millrace-db/millrace/internal/retry"
)

// ReviseTables may be given a job again after a crash, with the topics already as later parts of that source
// transaction have left them. So it never hands a topic from one table to another: that is left to a load.
func (s *session) ReviseTables(ctx context.Context, job *apply.Revising) (refused []apply.Refusal, err error) {
	vacating := slices.Clone(job.Drop)
	for _, move := range job.Move {
		if move.Leaving { // The others' loads will see to it.
			vacating = append(vacating, move.Table)
		}
	}
	for _, table := range vacating {
		if !job.Keep {
			if err := s.vacate(ctx, table.ID, "", job.At); err != nil {
				return nil, err
			}
		}
	}
	for _, table := range job.Drop {
		s.edits.dropTable(table.ID)
	}
	settle := func(table *apply.Table, obstacle error) {
		if retry.IsFinal(obstacle) {
			refused = append(refused, apply.Refusal{Table: table.ID, Cause: obstacle})
		} else if err = errors.Join(err, obstacle); obstacle == nil {
			table.Form = table.Incoming
			s.edits.putWhole(table)
		}
	}
	for _, table := range job.Create {
		settle(table, s.create(ctx, table))
	}
	for _, alteration := range job.Alter {
		settle(alteration.Table, s.alter(ctx, alteration))
	}
	return refused, err
}

func (s *session) create(ctx context.Context, table *apply.Table) error {
	switch t, _ := s.producer.lookUp(envelope.Topic(s.Prefix, table.Incoming.Shape.Name)); {
	case t.Owner == table.ID:
		return nil
	case t.Name != "" && !table.Bare:
		return retry.Stopf("another table has had its topic")
	}
	_, _, err := s.claim(ctx, claim{Table: table, form: table.Incoming, rowless: table.Bare})
	return err
}

// alter leaves a table in place if replaying its topic still gives its rows.
func (s *session) alter(ctx context.Context, a apply.Alteration) error {
	old, next := a.Shape, a.Incoming.Shape
	if a.Bare {
		_, _, err := s.claim(ctx, claim{Table: a.Table, form: a.Incoming, rowless: true})
		return err
	}
	t, _ := s.producer.lookUp(envelope.Topic(s.Prefix, old.Name))
	kept, err := succeed(old, next, t.Retired, s.Options)
	switch {
	case err != nil:
		return err
	case old.Name != next.Name:
		return retry.Stopf("its new name needs a new topic")
	case len(a.Backfills) > 0:
		return retry.Stopf("its records lack the value of a new column")
	case kept != sameRows:
		return retry.Stopf("its records no longer fit its key or its columns")
	case !a.Incoming.Definition.FullOldRows:
		return requireOldRows(a.Incoming.Definition)
	}
	t.Shape, t.Rules, t.Retired = next, a.Rules, slices.Concat(t.Retired, droppedNames(old, next))
	s.producer.note(t)
	return nil
}
