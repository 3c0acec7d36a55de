package trail

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-db/millrace/internal/cluster"
	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/retry"
)

const (
	fetchBytes = 1 << 20
	fetchWait  = time.Second
)

// Record is one whole record of a topic.
type Record struct {
	Value       any // as lcr.Decoder returns it
	Size        int
	First, Next int64 // the offsets of its first fragment, and after its last
	Behind      bool  // its partition holds more already
	Written     time.Time
	partition   int32
}

// ChunkPartition returns which of the chunks' partitions holds the record.
func (r Record) ChunkPartition() int { return int(r.partition) - 1 }

// Reader reads partitions of one topic in order.
type Reader struct {
	topic   string
	client  *kgo.Client
	fetched []*kgo.Record
	next    map[int32]int64 // offsets, by partition
	ends    map[int32]int64

	decoder   lcr.Decoder
	assembler assembler
	inflater  *inflater
}

// read starts at the given offsets. Where retention has passed one, it starts at
// what is left: holes are judged by positions and tallies, never by offsets.
func (t *Topics) read(of cluster.Topic, from map[int32]kgo.Offset, alike ...cluster.Topic) (*Reader, error) {
	partitions := map[string]map[int32]kgo.Offset{}
	for _, topic := range append(alike, of) {
		partitions[topic.Name] = from
	}
	inflater := new(inflater)
	client, err := t.address.Client(
		kgo.WithDecompressor(inflater),
		kgo.ConsumePartitions(partitions),
		kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()),
		kgo.FetchMaxBytes(fetchBytes),
		kgo.FetchMaxPartitionBytes(fetchBytes),
		kgo.FetchMaxWait(fetchWait),
		kgo.KeepRetryableFetchErrors(),
		kgo.KeepControlRecords(), // a mirror that writes in transactions leaves one at the end, which a reader must get past
	)
	if err != nil {
		return nil, err
	}
	r := &Reader{topic: of.Name, client: client, inflater: inflater, next: map[int32]int64{}, ends: map[int32]int64{}}
	for partition, offset := range from {
		r.next[partition] = max(offset.EpochOffset().Offset, 0)
	}
	return r, nil
}

// ReadTrail reads batches from an offset on.
func (t *Topics) ReadTrail(offset int64) (*Reader, error) {
	return t.read(t.trail, map[int32]kgo.Offset{0: kgo.NewOffset().At(offset)})
}

// ReadChunks reads chunks from an offset in each of their partitions on.
func (t *Topics) ReadChunks(offsets []int64) (*Reader, error) {
	return t.ReadSomeChunks(maps.Collect(slices.All(offsets)))
}

// ReadSomeChunks is ReadChunks for only some of the partitions.
func (t *Topics) ReadSomeChunks(offsets map[int]int64) (*Reader, error) {
	from := map[int32]kgo.Offset{}
	for i, offset := range offsets {
		from[int32(1+i)] = kgo.NewOffset().At(offset)
	}
	return t.read(t.loads, from)
}

// ReadRequests reads the requests made since a moment, with those that mirrors have brought back.
func (t *Topics) ReadRequests(since time.Time) (*Reader, error) {
	return t.read(t.requests, map[int32]kgo.Offset{0: kgo.NewOffset().AfterMilli(since.UnixMilli())}, t.address.returned()...)
}

// ReadMarkers gives each every marker that Kafka holds now, and returns a reader of the later ones.
func (t *Topics) ReadMarkers(ctx context.Context, each func(marker any)) (*Reader, error) {
	extent, _, err := t.LoadExtents(ctx)
	if err != nil {
		return nil, err
	}
	reader, err := t.read(t.loads, map[int32]kgo.Offset{0: kgo.NewOffset().At(extent.First)})
	if err != nil {
		return nil, err
	}
	if err := reader.Drain(ctx, extent.End, func(record Record) { each(record.Value) }); err != nil {
		reader.Close()
		return nil, err
	}
	return reader, nil
}

// Close ends the reader.
func (r *Reader) Close() { r.client.Close() }

// Next waits for a whole record.
func (r *Reader) Next(ctx context.Context) (Record, error) {
	for {
		if record, err := r.Step(ctx); err != nil || record.Value != nil {
			return record, err
		}
	}
}

// Drain gives each the whole records below end, in a reader of partition 0.
func (r *Reader) Drain(ctx context.Context, end int64, each func(Record)) error {
	for r.next[0] < end {
		record, err := r.Step(ctx)
		if err != nil {
			return err
		}
		if record.Value != nil {
			each(record)
		}
	}
	return nil
}

// ChunkOffsets returns the next offset in each partition, in a reader of chunks.
func (r *Reader) ChunkOffsets() []int64 {
	offsets := make([]int64, len(r.next))
	for i := range offsets {
		offsets[i] = r.next[int32(1+i)]
	}
	return offsets
}

func (r *Reader) fetch(ctx context.Context) error {
	r.inflater.spent.Store(0)
	fetches := r.client.PollFetches(ctx)
	for _, failure := range fetches.Errors() {
		if bomb, ok := errors.AsType[*kgo.ErrDecompressTooLarge](failure.Err); ok {
			return r.unreadable(bomb.Partition, bomb.Offset, fmt.Errorf("it decompresses to more than %d MB", largestInflated>>20))
		}
		if !errors.Is(failure.Err, errInflatedEnough) {
			return cluster.Describe("read "+r.topic, failure.Err)
		}
	}
	fetches.EachPartition(func(p kgo.FetchTopicPartition) { r.ends[p.Partition] = p.HighWatermark })
	r.fetched = fetches.Records()
	return nil
}

// Step reads one Kafka record. The result has no Value if that was a fragment and more must follow, or a transaction's marker.
func (r *Reader) Step(ctx context.Context) (Record, error) {
	for len(r.fetched) == 0 {
		if err := r.fetch(ctx); err != nil {
			return Record{}, err
		}
	}
	raw := r.fetched[0]
	r.fetched[0], r.fetched = nil, r.fetched[1:]
	r.next[raw.Partition] = raw.Offset + 1
	if raw.Attrs.IsControl() {
		return Record{}, nil
	}

	record := Record{Size: len(raw.Value), First: raw.Offset, Next: raw.Offset + 1, Behind: r.holdsMore(raw), partition: raw.Partition}
	value, err := r.decode(raw.Value)
	if fragment, ok := value.(*lcr.Fragment); ok && err == nil {
		var whole []byte
		if whole, record.First = r.assembler.add(fragment, raw.Offset); whole == nil {
			return Record{}, nil
		}
		record.Size = len(whole)
		value, err = r.decode(whole)
	}
	switch value := value.(type) {
	case *lcr.Fragment:
		err = cmp.Or(err, errors.New("its fragments join to another fragment"))
	case *lcr.Chunk:
		value.FoundAt(r.place(raw.Partition, record.First))
	}
	if err != nil {
		return Record{}, r.unreadable(raw.Partition, raw.Offset, err)
	}
	record.Value, record.Written = value, raw.Timestamp
	return record, nil
}

// holdsMore does not count the commit that follows a mirror's last record, or its reader would never seem to have caught up.
func (r *Reader) holdsMore(after *kgo.Record) bool {
	if len(r.fetched) > 0 && r.fetched[0].Attrs.IsControl() && r.fetched[0].Partition == after.Partition {
		after = r.fetched[0]
	}
	return after.Offset+1 < r.ends[after.Partition]
}

func (r *Reader) decode(encoded []byte) (any, error) {
	value, err := r.decoder.Decode(encoded)
	if err != nil {
		return nil, err
	}
	if begin, ok := value.(*lcr.Begin); ok && len(begin.Chunks) != chunkPartitions {
		return nil, errors.New("the load does not say where its chunks start")
	}
	return value, lcr.Verify(value)
}

func (r *Reader) place(partition int32, offset int64) string {
	return fmt.Sprintf("offset %d of topic %s, partition %d", offset, r.topic, partition)
}

func (r *Reader) unreadable(partition int32, offset int64, cause error) error {
	return retry.Stopf("cannot read %s: %w; only Millrace may write to this topic, "+
		"and no program may be older than the one that wrote it", r.place(partition, offset), cause)
}
