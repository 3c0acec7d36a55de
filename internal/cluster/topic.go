package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-db/millrace/internal/retry"
)

const (
	// AdminTimeout bounds one question about topics.
	AdminTimeout = 10 * time.Second
	// Forever is a retention without end.
	Forever = -time.Millisecond

	pollEvery      = 20 * time.Millisecond
	safeReplicas   = 3
	largestMessage = 1_048_588 // Kafka's default, which a broker may have lowered
)

// Topic is what its user needs of a topic.
type Topic struct {
	Name       string
	Partitions int32
	Retention  time.Duration     // 0 leaves it to the broker
	Settings   map[string]string // these outrank the safe ones, as cleanup.policy=compact might
}

// Policy is the user's say in how topics are created. The zero value is safe on a cluster of any size.
type Policy struct {
	Replicas, MinInSync            int
	TrailRetention, LoadsRetention time.Duration
}

// Create makes those of topics that do not exist, and returns once all have leaders. It alters none.
func (p Policy) Create(ctx context.Context, client *kgo.Client, topics ...Topic) error {
	admin := kadm.NewClient(client)
	for _, topic := range topics {
		if err := p.create(ctx, admin, topic); err != nil {
			return Describe("create topic "+topic.Name, err)
		}
	}
	if len(topics) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, AdminTimeout)
	defer cancel()
	return Describe("wait for new topics", retry.Until(ctx, pollEvery, func() (bool, error) {
		ends, err := admin.ListEndOffsets(ctx, Names(topics)...)
		return err == nil && ends.Error() == nil && len(ends) == len(topics), nil
	}))
}

// create lets the cluster say how many replicas it can place. A count of its brokers would miss one that is down.
func (p Policy) create(ctx context.Context, admin *kadm.Client, topic Topic) error {
	ctx, cancel := context.WithTimeout(ctx, AdminTimeout)
	defer cancel()
	fewest := cmp.Or(p.Replicas, p.MinInSync, 1)
	for replicas := cmp.Or(p.Replicas, max(safeReplicas, fewest)); ; replicas-- {
		settings := map[string]*string{}
		for key, value := range p.settings(topic, replicas) {
			settings[key] = &value
		}
		answer, err := admin.CreateTopic(ctx, topic.Partitions, int16(replicas), settings, topic.Name)
		switch {
		case err == nil || errors.Is(err, kerr.TopicAlreadyExists):
			return nil
		case errors.Is(err, kerr.InvalidReplicationFactor) && replicas > fewest:
		case errors.Is(err, kerr.TopicAuthorizationFailed):
			return fmt.Errorf("run `millrace prepare` as a user who may create it: %w", err)
		case answer.ErrMessage != "":
			return fmt.Errorf("%w (%s)", err, answer.ErrMessage)
		default:
			return err
		}
	}
}

func (p Policy) settings(topic Topic, replicas int) map[string]string {
	settings := map[string]string{
		"cleanup.policy": "delete",
		// Two copies of each write, where that still lets one broker be down.
		"min.insync.replicas":            strconv.Itoa(cmp.Or(p.MinInSync, min(2, max(1, replicas-1)))),
		"unclean.leader.election.enable": "false",
		"retention.bytes":                "-1",
		"max.message.bytes":              strconv.Itoa(largestMessage),
	}
	if topic.Retention != 0 {
		settings["retention.ms"] = strconv.FormatInt(topic.Retention.Milliseconds(), 10)
	}
	maps.Copy(settings, topic.Settings)
	return settings
}

// Configure gives a Plain topic the settings that Create would have, and returns it as it then is.
func (p Policy) Configure(ctx context.Context, client *kgo.Client, topic Found) (Found, error) {
	return Alter(ctx, client, topic.Want, p.settings(topic.Want, topic.Replicas), func(f Found) bool { return !f.Plain })
}

// Alter changes some settings of a topic until it is seen to be done, or once if this user may not read them.
func Alter(ctx context.Context, client *kgo.Client, topic Topic, settings map[string]string, done func(Found) bool) (altered Found, err error) {
	var changes []kadm.AlterConfig
	for key, value := range settings {
		changes = append(changes, kadm.AlterConfig{Name: key, Value: &value})
	}
	ctx, cancel := context.WithTimeout(ctx, AdminTimeout)
	defer cancel()
	err = retry.Until(ctx, pollEvery, func() (bool, error) {
		found, _, err := Survey(ctx, client, topic)
		if len(found) == 0 {
			return false, cmp.Or(err, error(kerr.UnknownTopicOrPartition))
		}
		if altered = found[0]; altered.Settings != nil && done(altered) {
			return true, nil
		}
		answers, err := kadm.NewClient(client).AlterTopicConfigs(ctx, changes, topic.Name)
		for _, answer := range answers {
			if err == nil && answer.Err != nil {
				err = fmt.Errorf("%w (%s)", answer.Err, answer.ErrMessage)
			}
		}
		return altered.Settings == nil, err
	})
	return altered, err
}

// Names returns those of topics.
func Names(topics []Topic) []string {
	names := make([]string, len(topics))
	for i, topic := range topics {
		names[i] = topic.Name
	}
	return names
}

// Delete removes those of the topics that exist.
func Delete(ctx context.Context, client *kgo.Client, names ...string) error {
	ctx, cancel := context.WithTimeout(ctx, AdminTimeout)
	defer cancel()
	results, err := kadm.NewClient(client).DeleteTopics(ctx, names...)
	for _, result := range results {
		if !errors.Is(result.Err, kerr.UnknownTopicOrPartition) {
			err = errors.Join(err, result.Err)
		}
	}
	return Describe("delete topics", err)
}
