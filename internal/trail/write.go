package trail

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-db/millrace/internal/cluster"
	"github.com/millrace-db/millrace/internal/lcr"
)

const (
	// RecordSize is where writers should cut batches and chunks, so that few need fragments.
	RecordSize = 768 << 10
	// largestRecord leaves room for framing under Kafka's default limit.
	largestRecord = 960_000
)

// produce calls done once, in the order of the partition's records. It blocks while too much is unsent.
func (t *Topics) produce(ctx context.Context, to cluster.Topic, partition int32, encoded []byte, done func(error)) {
	pieces := (len(encoded) + largestRecord - 1) / largestRecord
	var number int64
	if pieces > 1 {
		number = t.fragmented.Add(1)
	}
	var failure error // promises run one at a time
	for i := range pieces {
		value := encoded
		if pieces > 1 {
			data := encoded[i*largestRecord : min((i+1)*largestRecord, len(encoded))]
			value = (&lcr.Fragment{Writer: t.writer, Number: number, Index: int64(i), Count: int64(pieces), Data: data}).Encode()
		}
		t.answers.expect()
		t.client.Produce(ctx, &kgo.Record{Topic: to.Name, Partition: partition, Value: value}, func(_ *kgo.Record, err error) {
			t.answers.hear()
			if failure = cmp.Or(failure, err); i == pieces-1 {
				done(cluster.Describe("write to "+to.Name, failure))
			}
		})
	}
}

// Append adds an encoded batch to the trail, and calls acknowledged when Kafka has it or has refused it.
func (t *Topics) Append(ctx context.Context, batch []byte, acknowledged func(error)) {
	t.produce(ctx, t.trail, 0, batch, acknowledged)
}

// AddChunk is Append for a load's rows. The chunk's data may be reused when it returns.
func (t *Topics) AddChunk(ctx context.Context, chunk *lcr.Chunk, acknowledged func(error)) {
	t.produce(ctx, t.loads, 1+int32(t.chunks.Add(1)%chunkPartitions), chunk.Encode(), acknowledged)
}

// Announce writes an *lcr.Inventory, *lcr.Begin, *lcr.End or *lcr.Done and waits until Kafka has it.
func (t *Topics) Announce(ctx context.Context, marker any) error { return t.send(ctx, t.loads, marker) }

// Request writes a request and, unless it goes to another cluster, waits until Kafka has it.
func (t *Topics) Request(ctx context.Context, request *lcr.Request) error {
	if t.origin != nil {
		t.requestAtOrigin(ctx, request)
		return nil
	}
	return t.send(ctx, t.requests, request)
}

func (t *Topics) send(ctx context.Context, to cluster.Topic, record any) error {
	encoded, err := lcr.Encode(record)
	if err != nil {
		return err
	}
	result := make(chan error, 1)
	t.produce(ctx, to, 0, encoded, func(err error) { result <- err })
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
