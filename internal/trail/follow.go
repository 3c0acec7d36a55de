package trail

import (
	"context"
	"fmt"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/offsets"
)

// HoleError says that changes between two positions are not in the trail and never will be.
type HoleError struct {
	Topic    string
	From, To offsets.Position
}

func (e *HoleError) Error() string {
	return fmt.Sprintf("the changes from %s to %s are not in topic %s: its retention has passed them, "+
		"it was deleted, or the source's slot was replaced", e.From, e.To, e.Topic)
}

// Step is what one record of the trail adds to what a Follower has read.
type Step struct {
	Batch       *lcr.Batch // only what is new; nil if nothing is
	Size        int
	First, Next offsets.Bookmark
	Behind      bool // more is on its way at once
}

// Follower reads the trail with each position once and none left out.
type Follower struct {
	topics    *Topics
	reader    *Reader
	extent    Extent
	source    string
	cursor    offsets.Cursor
	hint      int64
	fromStart bool // everything in the topic has been offered to the cursor where it stands
}

// Follow reads what source did from a checkpoint on.
func (t *Topics) Follow(ctx context.Context, source string, from offsets.Checkpoint) (*Follower, error) {
	extent, err := t.TrailExtent(ctx)
	if err != nil {
		return nil, err
	}
	f := &Follower{topics: t, extent: extent, source: source, cursor: from.Cursor, hint: extent.First}
	if extent.Holds(from.Hint) {
		f.hint = from.Hint.Offset
	}
	f.fromStart = f.hint == extent.First
	f.reader, err = t.ReadTrail(f.hint)
	return f, err
}

// Start returns the offset where the follower began, and the end of the trail then.
func (f *Follower) Start() (offset, end int64) { return f.hint, f.extent.End }

// Close ends the follower.
func (f *Follower) Close() { f.reader.Close() }

// Next waits for the next batch. A gap is a *HoleError, and a log that is not the one read so far an *offsets.ForkError.
func (f *Follower) Next(ctx context.Context) (Step, error) {
	record, err := f.reader.Next(ctx)
	if err != nil {
		return Step{}, err
	}
	step := Step{First: f.extent.Bookmark(record.First), Next: f.extent.Bookmark(record.Next), Behind: record.Behind}
	batch, ok := record.Value.(*lcr.Batch)
	if !ok {
		return step, nil
	}
	if batch.Source != f.source {
		return Step{}, &SourceError{Topic: f.topics.trail.Name, Want: f.source, Got: batch.Source}
	}
	switch verdict, err := batch.Offer(&f.cursor); {
	case err != nil:
		return Step{}, err
	case verdict == offsets.Keep:
		// What was passed over as early may fit now.
		f.fromStart = false
		step.Batch, step.Size, step.Behind = batch, record.Size, record.Behind || batch.Backlog
	case verdict == offsets.Hole:
		if f.fromStart {
			return Step{}, &HoleError{Topic: f.topics.trail.Name, From: f.cursor.At, To: batch.From}
		}
		reader, err := f.topics.ReadTrail(0)
		if err != nil {
			return Step{}, err
		}
		f.reader.Close()
		f.reader, f.fromStart = reader, true
		return f.Next(ctx)
	}
	return step, nil
}

// SourceError says that a topic holds the changes of another database.
type SourceError struct {
	Topic, Want, Got string
}

func (e *SourceError) Error() string {
	return fmt.Sprintf("topic %s holds the changes of another database (%s, not %s)", e.Topic, e.Got, e.Want)
}
