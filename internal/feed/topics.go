package feed

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/rs/zerolog"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-db/millrace/internal/cluster"
	"github.com/millrace-db/millrace/internal/feed/envelope"
	"github.com/millrace-db/millrace/internal/finding"
	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/retry"
)

const (
	// largestBatch is below the 100 MiB that a broker takes in one request by default.
	largestBatch  = 96 << 20
	smallestBatch = 1 << 10
	kafkasLimit   = 1_048_588
)

// findTopic returns a table's topic as Kafka has it, or the zero value.
func (l *Link) findTopic(ctx context.Context, table lcr.Name, keyed bool) (cluster.Found, error) {
	var candidates []cluster.Topic
	for _, name := range l.namesFor(table) {
		candidates = append(candidates, l.tableTopic(name, keyed))
	}
	found, _, err := cluster.Survey(ctx, l.client, candidates...)
	if len(found) == 0 {
		return cluster.Found{}, err
	}
	return found[0], nil
}

// namesFor returns the names that a table's topic may have, the best first.
func (t *Target) namesFor(table lcr.Name) []string {
	return slices.DeleteFunc([]string{envelope.Topic(t.Prefix, table), envelope.SpareTopic(t.Prefix, table)}, func(name string) bool {
		return slices.Contains(t.Reserved, name)
	})
}

// createTopic returns the topic as Kafka then has it, since a consumer may just have had it made.
func (l *Link) createTopic(ctx context.Context, table lcr.Name, keyed bool) (found cluster.Found, err error) {
	for _, name := range l.namesFor(table) {
		// Kafka refuses a name that differs from another only in dots and underscores.
		if err = l.Kafka.Policy.Create(ctx, l.client, l.tableTopic(name, keyed)); !errors.Is(err, kerr.InvalidTopicException) {
			break
		}
	}
	if err != nil {
		return found, err
	}
	if found, err = l.findTopic(ctx, table, keyed); err == nil && found.Want.Name == "" {
		err = cluster.Describe("look up the new topic of "+table.String(), kerr.UnknownTopicOrPartition)
	}
	return found, err
}

// openTopic finds or creates the topic of a table that the feed has none for. If that has records, it returns where they end.
func (l *Link) openTopic(ctx context.Context, shape *lcr.Table) (t topic, occupied positions, err error) {
	t = topic{Label: envelope.Topic(l.Prefix, shape.Name), Prefix: l.Prefix, Format: l.Format, Decimals: l.Decimals, Shape: shape}
	found, err := l.findTopic(ctx, shape.Name, t.keyed())
	existed := found.Want.Name != ""
	if err == nil && existed {
		occupied, err = l.occupied(ctx, found.Want.Name)
	} else if err == nil {
		found, err = l.createTopic(ctx, shape.Name, t.keyed())
	}
	// Under the broker's settings it would lose its rows after a week.
	if t.Name = found.Want.Name; err == nil && found.Plain && occupied == nil {
		found, err = l.Kafka.Policy.Configure(ctx, l.client, found)
		err = cluster.Describe("give topic "+t.Name+" the feed's settings", err)
	}
	if err != nil {
		return t, nil, err
	}
	if !t.keyed() && strings.Contains(found.Settings[cleanupPolicy], "compact") {
		return t, nil, retry.Stopf("table %s has no key, and its topic %s is compacted: set %s=delete there, or delete the topic",
			shape.Name, t.Name, cleanupPolicy)
	}
	log := zerolog.Ctx(ctx).With().Stringer("table", shape.Name).Logger()
	if t.Name != t.Label {
		log.Warn().Str("topic", t.Name).Msg("the topic's usual name collides with another's")
	}
	if existed {
		for _, flaw := range flawsOf(found) {
			log.Warn().Msg(flaw.Message)
		}
	}
	details, err := l.lookUp(ctx, t.Name)
	t.ID, t.Partitions = details[t.Name].ID.String(), len(details[t.Name].Partitions)
	return t, occupied, cmp.Or(err, cluster.Describe("look up "+t.Name, details[t.Name].Err))
}

// flawsOf judges a table's topic, which works with any number of partitions.
func flawsOf(found cluster.Found) []finding.Finding {
	wanted := int(found.Want.Partitions)
	found.Want.Partitions = 1
	flaws := found.Findings()
	if found.Partitions < wanted {
		flaws = append(flaws, finding.Finding{Level: finding.Warning, Message: fmt.Sprintf(
			"topic %s has a partition count of %d, and the file asks for %d: to get that, delete the topic while no consumer reads it", found.Want.Name, found.Partitions, wanted)})
	}
	return flaws
}

var errOccupied = errors.New("the topic has a record")

// occupied returns the ends of a topic, or nil if it has no committed record.
// An apply that is killed before its first commit to a topic leaves aborted ones, and no other trace.
func (l *Link) occupied(ctx context.Context, name string) (positions, error) {
	settled, err := l.settled.of(ctx, name)
	if err == nil {
		err = l.read(ctx, name, nil, settled, func(*kgo.Record) error { return errOccupied })
	}
	if errors.Is(err, errOccupied) {
		return l.ends.of(ctx, name)
	}
	return nil, err
}

// setCleanup gives an emptied topic the policy for a table that has gained or lost its key.
func (l *Link) setCleanup(ctx context.Context, name string, keyed bool) error {
	want := l.tableTopic(name, keyed)
	policy := cmp.Or(want.Settings[cleanupPolicy], "delete")
	_, err := cluster.Alter(ctx, l.client, want, map[string]string{cleanupPolicy: policy},
		func(f cluster.Found) bool { return f.Settings[cleanupPolicy] == policy })
	return cluster.Describe("set "+cleanupPolicy+"="+policy+" on topic "+name+", whose table has gained or lost its key", err)
}

// limitOf returns the size of the largest record that a topic takes. It comes before the first write to it.
func (l *lease) limitOf(ctx context.Context, name string) (int, error) {
	if limit, known := l.producer.limits.Load(name); known {
		return int(limit.(int32)), nil
	}
	found, _, err := cluster.Survey(ctx, l.client, cluster.Topic{Name: name})
	if err != nil || len(found) == 0 {
		return 0, cmp.Or(err, cluster.Describe("look up "+name, kerr.UnknownTopicOrPartition))
	}
	limit, _ := strconv.Atoi(found[0].Settings[messageLimit])
	limit = min(max(cmp.Or(limit, kafkasLimit), smallestBatch), largestBatch)
	l.producer.limits.Store(name, int32(limit))
	return limit, nil
}

// codecFor refuses to mix two formats in one topic.
func (t *Target) codecFor(in topic, shape *lcr.Table) (*envelope.Codec, error) {
	if in.Format != t.Format || in.Decimals != t.Decimals {
		return nil, retry.Stopf("topic %s was written with another `format` or `decimals` than the file has: "+
			"go back to those, delete the topic, or choose another topic_prefix", in.Name)
	}
	return envelope.New(shape, t.Options)
}

func (l *lease) register(ctx context.Context, topic string, codec *envelope.Codec) (keyID, valueID int, err error) {
	if l.registry == nil {
		return 0, 0, nil
	}
	if codec.Keyed() {
		if keyID, err = l.registry.Register(ctx, topic+"-key", codec.KeySchema()); err != nil {
			return 0, 0, err
		}
	}
	valueID, err = l.registry.Register(ctx, topic+"-value", codec.ValueSchema())
	return keyID, valueID, err
}
