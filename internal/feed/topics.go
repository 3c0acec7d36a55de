package feed

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/rs/zerolog"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/millrace-db/millrace/internal/cluster"
	"github.com/millrace-db/millrace/internal/feed/envelope"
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

func (l *Link) createTopic(ctx context.Context, table lcr.Name, keyed bool) (name string, err error) {
	for _, name = range l.namesFor(table) {
		// Kafka refuses a name that differs from another only in dots and underscores.
		if err = l.Kafka.Policy.Create(ctx, l.client, l.tableTopic(name, keyed)); !errors.Is(err, kerr.InvalidTopicException) {
			break
		}
	}
	return name, err
}

// openTopic finds or creates the topic of a table that the feed has none for. If that has records, it returns where they end.
func (l *Link) openTopic(ctx context.Context, shape *lcr.Table) (t topic, occupied positions, err error) {
	t = topic{Label: envelope.Topic(l.Prefix, shape.Name), Prefix: l.Prefix, Format: l.Format, Decimals: l.Decimals, Shape: shape}
	found, err := l.findTopic(ctx, shape.Name, t.keyed())
	if t.Name = found.Want.Name; err == nil && t.Name == "" {
		t.Name, err = l.createTopic(ctx, shape.Name, t.keyed())
	} else if err == nil {
		occupied, err = l.occupied(ctx, t.Name)
	}
	if err != nil {
		return t, nil, err
	}
	if !t.keyed() && strings.Contains(found.Settings[cleanupPolicy], "compact") {
		return t, nil, retry.Stopf("table %s has no key, and its topic %s is compacted: set %s=delete there, or delete the topic",
			shape.Name, t.Name, cleanupPolicy)
	}
	if t.Name != t.Label {
		zerolog.Ctx(ctx).Warn().Stringer("table", shape.Name).Str("topic", t.Name).Msg("the topic's usual name collides with another's")
	}
	details, err := l.lookUp(ctx, t.Name)
	t.ID, t.Partitions = details[t.Name].ID.String(), len(details[t.Name].Partitions)
	return t, occupied, cmp.Or(err, cluster.Describe("look up "+t.Name, details[t.Name].Err))
}

// occupied returns the ends of a topic, or nil if it is empty.
func (l *Link) occupied(ctx context.Context, name string) (positions, error) {
	starts, errStarts := l.starts.of(ctx, name)
	ends, errEnds := l.ends.of(ctx, name)
	for partition, end := range ends {
		if end > starts[partition] {
			return ends, errStarts
		}
	}
	return nil, cmp.Or(errStarts, errEnds)
}

// setCleanup gives an emptied topic the policy for a table that has gained or lost its key.
func (l *Link) setCleanup(ctx context.Context, name string, keyed bool) error {
	want := l.tableTopic(name, keyed)
	policy := cmp.Or(want.Settings[cleanupPolicy], "delete")
	ctx, cancel := context.WithTimeout(ctx, cluster.AdminTimeout)
	defer cancel()
	err := retry.Until(ctx, heldListenEvery, func() (bool, error) {
		found, _, err := cluster.Survey(ctx, l.client, want)
		if err != nil || len(found) == 1 && found[0].Settings[cleanupPolicy] == policy {
			return true, err
		}
		answers, err := kadm.NewClient(l.client).AlterTopicConfigs(ctx, []kadm.AlterConfig{{Name: cleanupPolicy, Value: &policy}}, name)
		for _, answer := range answers {
			err = cmp.Or(err, answer.Err)
		}
		return len(found) == 1 && found[0].Settings == nil, err
	})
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
