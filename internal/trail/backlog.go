package trail

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/millrace-db/millrace/internal/cluster"
	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/offsets"
)

// Backlog is what the trail holds beyond a reader's position.
type Backlog struct {
	Bytes int64 // of the source's log
	// AsOf is the last moment when the source is known to have had no more than the reader. It is zero if the trail cannot tell.
	AsOf time.Time
	// Oldest is when the first batch that the reader needs was written. It is zero if there is none.
	Oldest time.Time
	Lost   bool // something before that batch is gone
}

// Lookout measures one reader's backlog again and again. It remembers how far it has read,
// because an idle source's heartbeats pile up behind a checkpoint that they do not move.
type Lookout struct {
	passed offsets.Checkpoint // no batch below its hint reaches beyond its position
}

// Measure returns the backlog of a reader at a checkpoint.
func (l *Lookout) Measure(ctx context.Context, t *Topics, at offsets.Checkpoint) (backlog Backlog, err error) {
	extent, err := t.TrailExtent(ctx)
	if err != nil || extent.First == extent.End {
		return backlog, err
	}
	from := extent.First
	for _, known := range []offsets.Checkpoint{at, l.passed} {
		if extent.Holds(known.Hint) && !at.At.Before(known.At) {
			from = max(from, known.Hint.Offset)
		}
	}
	// The last batch is read even if the reader has it, for its time.
	err = t.scan(ctx, min(from, extent.End-1), extent.End, func(batch *lcr.Batch, record Record) bool {
		backlog = backlogFrom(batch, record.Written, at.Cursor)
		if backlog.Oldest.IsZero() {
			l.passed = offsets.Checkpoint{Cursor: at.Cursor, Hint: extent.Bookmark(record.First)}
		}
		return backlog.Oldest.IsZero()
	})
	if err != nil || backlog.Oldest.IsZero() {
		return backlog, err
	}
	last, err := t.LastBatch(ctx)
	if last != nil {
		backlog.Bytes = last.To.Commit.Since(at.At.Commit)
	}
	return backlog, err
}

// backlogFrom judges by the first batch that a reader needs or, if it needs none, by the trail's last.
func backlogFrom(batch *lcr.Batch, written time.Time, reader offsets.Cursor) (backlog Backlog) {
	verdict := reader.Judge(batch.Span)
	if verdict != offsets.Repeated {
		backlog.Bytes, backlog.Oldest, backlog.Lost = batch.To.Commit.Since(reader.At.Commit), written, verdict == offsets.Hole
	}
	if verdict == offsets.Hole || verdict == offsets.Early {
		return backlog
	}
	for _, transaction := range batch.Transactions {
		if !transaction.LSN.Before(reader.At.Commit) {
			backlog.AsOf = time.UnixMicro(transaction.Time)
			return backlog
		}
	}
	// While capture is catching up, a new batch says nothing of the present.
	if !batch.Backlog {
		backlog.AsOf = written
	}
	return backlog
}

// scan gives each the batches between two offsets, until it returns false.
func (t *Topics) scan(ctx context.Context, from, to int64, each func(*lcr.Batch, Record) bool) error {
	reader, err := t.ReadTrail(from)
	if err != nil {
		return err
	}
	defer reader.Close()
	for reader.next[0] < to {
		record, err := reader.Step(ctx)
		if batch, ok := record.Value.(*lcr.Batch); err != nil || ok && !each(batch, record) {
			return err
		}
	}
	return nil
}

// Retention returns how many seconds the trail keeps a batch, which may be infinite.
// A limit in bytes counts once Kafka has deleted something, as the age of the oldest batch.
func (t *Topics) Retention(ctx context.Context) (seconds float64, err error) {
	found, _, err := cluster.Survey(ctx, t.client, t.trail)
	if err != nil {
		return 0, err
	}
	if len(found) == 0 || found[0].Settings["retention.ms"] == "" {
		return 0, fmt.Errorf("cannot read the settings of topic %s: grant DescribeConfigs on it", t.trail.Name)
	}
	seconds = math.Inf(1)
	if retention := found[0].Retention(); retention != cluster.Forever {
		seconds = retention.Seconds()
	}
	if !found[0].LimitsBytes() {
		return seconds, nil
	}
	extent, err := t.TrailExtent(ctx)
	if err != nil || extent.First == 0 {
		return seconds, err
	}
	err = t.scan(ctx, extent.First, extent.End, func(_ *lcr.Batch, record Record) bool {
		seconds = min(seconds, time.Since(record.Written).Seconds())
		return false
	})
	return seconds, err
}
