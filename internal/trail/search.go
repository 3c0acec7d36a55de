package trail

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/offsets"
)

// LastBatch returns the trail's newest batch, or nil if it has none near its end.
func (t *Topics) LastBatch(ctx context.Context) (last *lcr.Batch, err error) {
	const lookBack = 4
	err = t.sample(ctx, func(e Extent) (int64, int64) { return max(e.First, e.End-lookBack), e.End }, func(batch *lcr.Batch) { last = batch })
	return last, err
}

// Reaches reports whether the trail's oldest batches start at or below lsn.
func (t *Topics) Reaches(ctx context.Context, lsn offsets.LSN) (reaches bool, err error) {
	const lookAhead = 64 // past the fragments of a large batch whose start has expired
	err = t.sample(ctx, func(e Extent) (int64, int64) { return e.First, min(e.End, e.First+lookAhead) }, func(batch *lcr.Batch) {
		reaches = reaches || !lsn.Boundary().Before(batch.From)
	})
	return reaches, err
}

func (t *Topics) sample(ctx context.Context, part func(Extent) (from, to int64), each func(*lcr.Batch)) error {
	extent, err := t.TrailExtent(ctx)
	if err != nil || extent.First == extent.End {
		return err
	}
	from, to := part(extent)
	reader, err := t.ReadTrail(from)
	if err != nil {
		return err
	}
	defer reader.Close()
	return reader.Drain(ctx, to, func(record Record) {
		if batch, ok := record.Value.(*lcr.Batch); ok {
			each(batch)
		}
	})
}

// FirstAfter waits for the first transaction that committed after a moment, and returns where it did.
// The result is exact only if the trail still holds what came before: earlier says whether it has any of that.
func (t *Topics) FirstAfter(ctx context.Context, moment time.Time) (lsn offsets.LSN, earlier bool, err error) {
	// A batch is written after its commits, so older records need no look unless the clocks differ by this much.
	const clockSkew = time.Hour
	reader, err := t.read(t.trail, map[int32]kgo.Offset{0: kgo.NewOffset().AfterMilli(moment.Add(-clockSkew).UnixMilli())})
	if err != nil {
		return lsn, false, err
	}
	defer reader.Close()
	extent, err := t.TrailExtent(ctx)
	for first := true; err == nil; first = false {
		var record Record
		record, err = reader.Next(ctx)
		earlier = earlier || first && (record.First > extent.First || extent.First == 0 && t.address.Mirror == nil)
		batch, ok := record.Value.(*lcr.Batch)
		if !ok {
			continue
		}
		for _, transaction := range batch.Transactions {
			if transaction.Time > moment.UnixMicro() {
				return transaction.LSN, earlier || batch.Previous.Time != 0 && batch.Previous.Time <= moment.UnixMicro(), nil
			}
			earlier = true
		}
	}
	return lsn, false, err
}
