package feed

import (
	"cmp"
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-db/millrace/internal/cluster"
)

const (
	fetchBytes = 1 << 20
	// fetchPatience bounds the wait for records that are known to be there.
	fetchPatience = 30 * time.Second
)

// reader reads the committed records of one partition.
type reader struct {
	*Target
	topic     string
	partition int32
	next      int64

	client  *kgo.Client // made on first use
	fetched []*kgo.Record
}

// until visits the records below end.
func (r *reader) until(ctx context.Context, end int64, visit func(*kgo.Record) error) error {
	for r.next < end {
		if len(r.fetched) == 0 {
			if err := r.fetch(ctx); err != nil {
				return cluster.Describe("read "+r.topic, err)
			}
			continue
		}
		record := r.fetched[0]
		if record.Offset >= end {
			return nil
		}
		if r.fetched, r.next = r.fetched[1:], record.Offset+1; !record.Attrs.IsControl() {
			if err := visit(record); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *reader) fetch(ctx context.Context) (err error) {
	if r.client == nil {
		r.client, err = r.Kafka.Client(
			kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{r.topic: {r.partition: kgo.NewOffset().At(r.next)}}),
			kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()),
			kgo.FetchIsolationLevel(kgo.ReadCommitted()),
			kgo.KeepControlRecords(), // A partition often ends with one, and nothing else would show that we are there.
			kgo.FetchMaxBytes(fetchBytes), kgo.FetchMaxPartitionBytes(fetchBytes), kgo.FetchMaxWait(time.Second),
		)
		if err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, fetchPatience)
	defer cancel()
	fetches := r.client.PollFetches(ctx)
	r.fetched = fetches.Records()
	return fetches.Err()
}

func (r *reader) close() {
	if r.client != nil {
		r.client.Close()
	}
}

// listOffsets is one of kadm's ListStartOffsets, ListEndOffsets and ListCommittedOffsets.
type listOffsets func(context.Context, ...string) (kadm.ListedOffsets, error)

func (list listOffsets) ofAll(ctx context.Context, topics ...string) (map[string]positions, error) {
	ctx, cancel := context.WithTimeout(ctx, cluster.AdminTimeout)
	defer cancel()
	listed, err := list(ctx, topics...)
	found := map[string]positions{}
	for _, topic := range topics {
		found[topic] = positions{}
		for partition, offset := range listed[topic] {
			found[topic][partition] = offset.Offset
		}
	}
	return found, cluster.Describe("look up offsets in "+topics[0], cmp.Or(err, listed.Error()))
}

func (list listOffsets) of(ctx context.Context, topic string) (positions, error) {
	found, err := list.ofAll(ctx, topic)
	return found[topic], err
}
