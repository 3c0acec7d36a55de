package trail

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/offsets"
)

func TestAdoptLoadFindsItByTime(t *testing.T) {
	topics, now := startBroker(t)("prod"), time.Now()
	topics.address.Mirror = &Mirror{}
	write := func(topic string, partition int32, age time.Duration, value []byte) {
		if err := topics.client.ProduceSync(t.Context(), &kgo.Record{Topic: topic, Partition: partition, Timestamp: now.Add(-age), Value: value}).FirstErr(); err != nil {
			t.Fatal(err)
		}
	}
	batch, _ := lcr.NewBatchBuilder(testSource, offsets.LSN{Low: 100}).Cut(offsets.LSN{Low: 100}, false)
	// The last of each is a repeat.
	for _, age := range []time.Duration{3 * time.Hour, 2 * time.Hour, time.Hour, 2 * time.Hour} {
		write(topics.trail.Name, 0, age, batch)
		write(topics.loads.Name, 1, age, nil)
	}
	write(topics.loads.Name, 2, 3*time.Hour, nil)
	if err := topics.Trim(t.Context(), 0, []int64{0, 1}); err != nil {
		t.Fatal(err)
	}
	extent, err := topics.TrailExtent(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct {
		age    time.Duration
		lsn    uint64
		trail  offsets.Bookmark
		chunks []int64
	}{
		"among the records":       {90 * time.Minute, 100, extent.Bookmark(2), []int64{2, 1, 0, 0}},
		"ahead of the mirror":     {0, 100, extent.Bookmark(4), []int64{4, 1, 0, 0}},
		"at the trail's start":    {4 * time.Hour, 100, extent.Bookmark(0), []int64{0, 1, 0, 0}},
		"before the trail":        {4 * time.Hour, 99, offsets.Bookmark{}, []int64{0, 1, 0, 0}},
		"beyond loads' retention": {3 * day, 100, extent.Bookmark(0), []int64{0, -1, 0, 0}},
	} {
		load := &lcr.Begin{LSN: offsets.LSN{Low: c.lsn}, Time: now.Add(-c.age).UnixMicro(), Trail: offsets.Bookmark{Topic: "origin"}, Chunks: []int64{9, 9, 9, 9}}
		if err := topics.AdoptLoad(t.Context(), load); err != nil || load.Trail != c.trail || !slices.Equal(load.Chunks, c.chunks) {
			t.Errorf("%s: got %v and %v (%v), want %v and %v", name, load.Trail, load.Chunks, err, c.trail, c.chunks)
		}
	}
}

func TestAReaderCatchesUpWithAMirrorThatCommits(t *testing.T) {
	topics := startBroker(t)("prod")
	mirror, err := topics.address.Client(kgo.TransactionalID("mirror"), kgo.DefaultProduceTopic(topics.trail.Name))
	if err != nil {
		t.Fatal(err)
	}
	defer mirror.Close()
	batch, _ := lcr.NewBatchBuilder(testSource, offsets.LSN{Low: 100}).Cut(offsets.LSN{Low: 100}, false)
	for range 2 {
		err := errors.Join(mirror.BeginTransaction(), mirror.ProduceSync(t.Context(), kgo.SliceRecord(batch)).FirstErr(), mirror.EndTransaction(t.Context(), kgo.TryCommit))
		if err != nil {
			t.Fatal(err)
		}
	}
	reader, err := topics.ReadTrail(0)
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	for _, want := range []bool{true, false} {
		if record, err := reader.Next(t.Context()); err != nil || record.Behind != want {
			t.Errorf("offset %d: behind is %t (%v)", record.First, record.Behind, err)
		}
	}
}
