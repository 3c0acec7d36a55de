// Package trail writes and reads a source's three topics. It is the only code that knows their layout:
//
//	<name>.<site>.trail     one partition of batches
//	<name>.<site>.loads     markers in partition 0, chunks in the others
//	<name>.<site>.requests  one partition of requests
package trail

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-db/millrace/internal/offsets"
	"github.com/millrace-db/millrace/internal/retry"
)

const (
	chunkPartitions = 4
	adminTimeout    = 10 * time.Second
	unsentBytes     = 16 << 20
)

// Address says where one source's topics are.
type Address struct {
	Cluster        []kgo.Opt
	Pipeline, Site string
}

type topic struct {
	name       string
	partitions int32
	retention  time.Duration
}

func (a Address) topics() (trail, loads, requests topic) {
	const day = 24 * time.Hour
	prefix := a.Pipeline + "." + a.Site + "."
	return topic{prefix + "trail", 1, 7 * day},
		topic{prefix + "loads", 1 + chunkPartitions, 2 * day},
		topic{prefix + "requests", 1, day}
}

func (a Address) connect(extra ...kgo.Opt) (*kgo.Client, error) {
	common := []kgo.Opt{kgo.ClientID("millrace"), kgo.MetadataMinAge(50 * time.Millisecond), kgo.DisableClientMetrics()}
	client, err := kgo.NewClient(slices.Concat(a.Cluster, common, extra)...)
	if err != nil {
		return nil, retry.Stopf("kafka: %w", err)
	}
	return client, nil
}

// Topics is a connection to one source's topics. It is safe for concurrent use.
type Topics struct {
	address                Address
	trail, loads, requests topic
	client                 *kgo.Client
	admin                  *kadm.Client

	answers            answers
	writer             int64
	fragmented, chunks atomic.Int64
}

// Connect returns at once, and changes nothing in Kafka.
func Connect(address Address) (*Topics, error) {
	client, err := address.connect(
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerLinger(0),
		kgo.MaxBufferedBytes(unsentBytes),
		// Snappy expands 21 times at most, which bounds a reader's memory.
		kgo.ProducerBatchCompression(kgo.SnappyCompression()),
	)
	if err != nil {
		return nil, err
	}
	t := &Topics{address: address, client: client, admin: kadm.NewClient(client), writer: rand.Int64()}
	t.trail, t.loads, t.requests = address.topics()
	return t, nil
}

// Open connects and creates the topics that are missing.
func Open(ctx context.Context, address Address) (*Topics, error) {
	t, err := Connect(address)
	if err != nil {
		return nil, err
	}
	if err := t.create(ctx); err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}

// Close fails whatever is still unsent.
func (t *Topics) Close() { t.client.Close() }

func (t *Topics) all() []topic { return []topic{t.trail, t.loads, t.requests} }

func (t *Topics) names() []string { return []string{t.trail.name, t.loads.name, t.requests.name} }

// Missing returns the topics that do not exist yet, and checks the shape of the others.
func (t *Topics) Missing(ctx context.Context) (missing []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, adminTimeout)
	defer cancel()
	found, err := t.admin.ListTopics(ctx, t.names()...)
	if err != nil {
		return nil, describe("list topics", err)
	}
	for _, want := range t.all() {
		switch detail := found[want.name]; {
		case errors.Is(detail.Err, kerr.UnknownTopicOrPartition):
			missing = append(missing, want.name)
		case detail.Err != nil:
			return nil, describe(want.name, detail.Err)
		case len(detail.Partitions) < int(want.partitions):
			return nil, retry.Stopf("topic %s has %d partitions and needs %d: add them, or delete the topic so that Millrace creates it",
				want.name, len(detail.Partitions), want.partitions)
		}
	}
	return missing, nil
}

func (t *Topics) create(ctx context.Context) error {
	missing, err := t.Missing(ctx)
	if err != nil || len(missing) == 0 {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, adminTimeout)
	defer cancel()
	for _, want := range t.all() {
		if !slices.Contains(missing, want.name) {
			continue
		}
		const brokersDefault = -1
		_, err := t.admin.CreateTopic(ctx, want.partitions, brokersDefault, map[string]*string{
			"cleanup.policy":    new("delete"),
			"retention.ms":      new(strconv.FormatInt(want.retention.Milliseconds(), 10)),
			"max.message.bytes": new(strconv.Itoa(largestMessage)),
		}, want.name)
		if err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
			return describe("create topic "+want.name, err)
		}
	}
	// A new topic takes a moment to get its leaders.
	err = retry.Until(ctx, 20*time.Millisecond, func() (bool, error) {
		ends, err := t.admin.ListEndOffsets(ctx, missing...)
		return err == nil && ends.Error() == nil && len(ends) == len(missing), nil
	})
	return describe("wait for new topics", err)
}

// Delete removes the topics.
func (t *Topics) Delete(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, adminTimeout)
	defer cancel()
	results, err := t.admin.DeleteTopics(ctx, t.names()...)
	for _, result := range results {
		if !errors.Is(result.Err, kerr.UnknownTopicOrPartition) {
			err = errors.Join(err, result.Err)
		}
	}
	return describe("delete topics", err)
}

// Extent is what a partition still holds: the offsets [First, End).
type Extent struct {
	Topic      string // the topic's id
	First, End int64
}

// Holds reports whether everything from mark on is still there.
func (e Extent) Holds(mark offsets.Bookmark) bool {
	return mark.Topic == e.Topic && e.First <= mark.Offset && mark.Offset <= e.End
}

// Bookmark returns a bookmark of this topic.
func (e Extent) Bookmark(offset int64) offsets.Bookmark {
	return offsets.Bookmark{Topic: e.Topic, Offset: offset}
}

func (t *Topics) extents(ctx context.Context, of topic) ([]Extent, error) {
	ctx, cancel := context.WithTimeout(ctx, adminTimeout)
	defer cancel()
	details, errDetails := t.admin.ListTopics(ctx, of.name)
	firsts, errFirsts := t.admin.ListStartOffsets(ctx, of.name)
	ends, errEnds := t.admin.ListEndOffsets(ctx, of.name)
	if err := errors.Join(errDetails, errFirsts, errEnds, details.Error(), firsts.Error(), ends.Error()); err != nil {
		return nil, describe("offsets of "+of.name, err)
	}
	extents := make([]Extent, of.partitions)
	for partition := range of.partitions {
		first, hasFirst := firsts.Lookup(of.name, partition)
		end, hasEnd := ends.Lookup(of.name, partition)
		if !hasFirst || !hasEnd {
			return nil, fmt.Errorf("kafka: %s has no partition %d", of.name, partition)
		}
		extents[partition] = Extent{Topic: details[of.name].ID.String(), First: first.Offset, End: end.Offset}
	}
	return extents, nil
}

// TrailExtent returns what the trail holds.
func (t *Topics) TrailExtent(ctx context.Context) (Extent, error) {
	extents, err := t.extents(ctx, t.trail)
	if err != nil {
		return Extent{}, err
	}
	return extents[0], nil
}

// LoadExtents returns what the markers' partition holds, and each of the chunks'.
func (t *Topics) LoadExtents(ctx context.Context) (markers Extent, chunks []Extent, err error) {
	extents, err := t.extents(ctx, t.loads)
	if err != nil {
		return Extent{}, nil, err
	}
	return extents[0], extents[1:], nil
}

// Trim discards the trail below one offset, and each partition of chunks below its own.
func (t *Topics) Trim(ctx context.Context, trail int64, chunks []int64) error {
	var below kadm.Offsets
	below.AddOffset(t.trail.name, 0, trail, -1)
	for i, offset := range chunks {
		below.AddOffset(t.loads.name, int32(1+i), offset, -1)
	}
	results, err := t.admin.DeleteRecords(ctx, below)
	return describe("trim topics", errors.Join(err, results.Error()))
}

// refusals are the broker's answers that only its operator can change.
var refusals = []error{
	kerr.TopicAuthorizationFailed, kerr.ClusterAuthorizationFailed, kerr.PolicyViolation, kerr.InvalidTopicException,
	kerr.InvalidReplicationFactor, kerr.InvalidConfig, kerr.InvalidRecord, kerr.MessageTooLarge, kerr.TopicDeletionDisabled,
}

func describe(doing string, err error) error {
	if err == nil {
		return nil
	}
	err = fmt.Errorf("kafka: %s: %w", doing, err)
	if slices.ContainsFunc(refusals, func(refusal error) bool { return errors.Is(err, refusal) }) {
		return retry.Stop(err)
	}
	return err
}
