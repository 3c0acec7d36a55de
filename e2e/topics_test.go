package e2e

import (
	"context"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

func (p *pipeline) kafkaClient(options ...kgo.Opt) *kgo.Client {
	p.t.Helper()
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(p.brokers...))...)
	must(p.t, err)
	p.t.Cleanup(client.Close)
	return client
}

func (p *pipeline) topic(kind string) string { return p.name + ".prod." + kind }

// topics returns those of the pipeline's topics that exist.
func (p *pipeline) topics() (names []string) {
	p.t.Helper()
	all, err := kadm.NewClient(p.kafkaClient()).ListTopics(p.t.Context())
	must(p.t, err)
	for name := range all {
		if strings.HasPrefix(name, p.name+".") {
			names = append(names, name)
		}
	}
	return names
}

func (p *pipeline) endOffsets(topic string) kadm.ListedOffsets {
	p.t.Helper()
	ends, err := kadm.NewClient(p.kafkaClient()).ListEndOffsets(p.t.Context(), topic)
	must(p.t, err)
	must(p.t, ends.Error())
	return ends
}

// expire does to a topic what its retention would.
func (p *pipeline) expire(topic string) {
	p.t.Helper()
	results, err := kadm.NewClient(p.kafkaClient()).DeleteRecords(p.t.Context(), p.endOffsets(topic).Offsets())
	must(p.t, err)
	must(p.t, results.Error())
}

// contents returns the bytes of every record of a topic that has lost none.
func (p *pipeline) contents(topic string) string {
	p.t.Helper()
	var unread int64
	p.endOffsets(topic).Each(func(end kadm.ListedOffset) { unread += end.Offset })
	ctx, cancel := context.WithTimeout(p.t.Context(), patience)
	defer cancel()
	client := p.kafkaClient(kgo.ConsumeTopics(topic))
	var all strings.Builder
	for unread > 0 {
		fetches := client.PollFetches(ctx)
		must(p.t, fetches.Err())
		for _, record := range fetches.Records() {
			unread--
			all.Write(record.Key)
			all.Write(record.Value)
			for _, header := range record.Headers {
				all.Write(header.Value)
			}
		}
	}
	return all.String()
}

// awaitCaptured returns once Kafka has all that the source has committed.
func (p *pipeline) awaitCaptured() {
	p.t.Helper()
	mark := p.source.sql("SELECT pg_logical_emit_message(true, 'e2e', '')")
	p.source.await("SELECT bool_and(confirmed_flush_lsn > '"+mark+"') FROM pg_replication_slots WHERE database = current_database()", "t")
}
