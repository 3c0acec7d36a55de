package cluster

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/millrace-db/millrace/internal/finding"
)

// Found is a topic as the cluster has it.
type Found struct {
	Want                          Topic
	Partitions, Replicas, Brokers int
	Settings                      map[string]string // nil if this user may not read them
	// Plain has only the broker's settings, like a topic that Kafka made because a consumer asked for it.
	Plain bool
}

// Survey looks at topics, and changes nothing.
func Survey(ctx context.Context, client *kgo.Client, topics ...Topic) (found []Found, missing []Topic, err error) {
	ctx, cancel := context.WithTimeout(ctx, AdminTimeout)
	defer cancel()
	admin := kadm.NewClient(client)
	metadata, err := admin.Metadata(ctx, Names(topics)...)
	if err != nil {
		return nil, nil, Describe("look up topics", err)
	}
	for _, want := range topics {
		detail := metadata.Topics[want.Name]
		if errors.Is(detail.Err, kerr.UnknownTopicOrPartition) {
			missing = append(missing, want)
			continue
		}
		settings, plain, err := readSettings(ctx, admin, want.Name)
		if err := errors.Join(detail.Err, err); err != nil {
			return nil, nil, Describe("look up "+want.Name, err)
		}
		found = append(found, Found{want, len(detail.Partitions), detail.Partitions.NumReplicas(), len(metadata.Brokers), settings, plain})
	}
	return found, missing, nil
}

func readSettings(ctx context.Context, admin *kadm.Client, topic string) (settings map[string]string, plain bool, err error) {
	answers, err := admin.DescribeTopicConfigs(ctx, topic)
	settings, plain = map[string]string{}, true
	for _, answer := range answers {
		err = errors.Join(err, answer.Err)
		for _, setting := range answer.Configs {
			settings[setting.Key] = setting.MaybeValue()
			plain = plain && setting.Source != kmsg.ConfigSourceDynamicTopicConfig
		}
	}
	if errors.Is(err, kerr.TopicAuthorizationFailed) {
		return nil, false, nil
	}
	return settings, plain, err
}

// Retention returns how long the topic keeps a record: Forever, or 0 if that is not known.
func (f Found) Retention() time.Duration {
	const longest = int64(100 * 365 * 24 * time.Hour / time.Millisecond) // some write the largest number for "forever"
	if milliseconds := f.number("retention.ms"); 0 <= milliseconds && milliseconds < longest {
		return time.Duration(milliseconds) * time.Millisecond
	}
	return Forever
}

// LimitsBytes reports whether the topic also drops records by size.
func (f Found) LimitsBytes() bool { return f.number("retention.bytes") > 0 }

func (f Found) number(key string) int64 {
	number, _ := strconv.ParseInt(f.Settings[key], 10, 64)
	return number
}

// Findings says what about the topic cannot work, or is unsafe.
func (f Found) Findings() (findings []finding.Finding) {
	report := func(level finding.Level, applies bool, format string, args ...any) {
		if applies {
			findings = append(findings, finding.Finding{Level: level, Message: "topic " + f.Want.Name + " " + fmt.Sprintf(format, args...)})
		}
	}
	report(finding.Problem, f.Partitions < int(f.Want.Partitions),
		"has %d partitions and needs %d: add them, or delete the topic so that Millrace creates it", f.Partitions, f.Want.Partitions)
	report(finding.Warning, f.Replicas < min(safeReplicas, f.Brokers),
		"has a replication factor of %d among %d brokers, so one failure can lose acknowledged records: reassign it to %d",
		f.Replicas, f.Brokers, min(safeReplicas, f.Brokers))
	if f.Settings == nil {
		report(finding.Warning, true, "has settings that this user cannot check: grant DescribeConfigs on it")
		return findings
	}
	report(finding.Problem, strings.Contains(f.Settings["cleanup.policy"], "compact") && f.Want.Settings["cleanup.policy"] == "",
		"is compacted, and its readers need every record: set cleanup.policy=delete")

	inSync, retention := int(f.number("min.insync.replicas")), f.Retention()
	report(finding.Warning, f.Replicas >= safeReplicas && inSync == 1,
		"has min.insync.replicas=1, so a write may be acknowledged with one copy: set it to 2")
	report(finding.Warning, inSync > 1 && inSync >= f.Replicas,
		"has min.insync.replicas=%d and a replication factor of %d, so it cannot lose a broker and take writes: lower the first or raise the second", inSync, f.Replicas)
	report(finding.Warning, f.Settings["unclean.leader.election.enable"] == "true",
		"allows unclean elections, which lose acknowledged records: set unclean.leader.election.enable=false")
	expires := f.Settings["cleanup.policy"] != "compact"
	report(finding.Warning, expires && retention > 0 && (retention < f.Want.Retention || f.Want.Retention == Forever),
		"keeps records for only %s, and a reader that falls further behind loses them: set retention.ms=%d", retention, f.Want.Retention.Milliseconds())
	report(finding.Warning, expires && f.LimitsBytes(),
		"drops records beyond %d bytes a partition, read or not: set retention.bytes=-1", f.number("retention.bytes"))
	const largestBatch = 1_000_012 // that the client writes
	limit := f.number("max.message.bytes")
	report(finding.Warning, 0 < limit && limit < largestBatch,
		"takes no more than %d bytes at once, and a larger write stops its writer: set max.message.bytes=%d", limit, largestMessage)
	return findings
}
