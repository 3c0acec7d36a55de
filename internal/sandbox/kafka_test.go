package sandbox

import (
	"context"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

func TestKafkaKeepsRecordsThroughACrash(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	broker, err := StartKafka(ctx, KafkaOptions{})
	must(t, err)
	defer broker.Close()

	producer, err := kgo.NewClient(kgo.SeedBrokers(broker.Brokers()...))
	must(t, err)
	defer producer.Close()
	_, err = kadm.NewClient(producer).CreateTopic(ctx, 1, 1, nil, "t")
	must(t, err)
	must(t, producer.ProduceSync(ctx, &kgo.Record{Topic: "t", Value: []byte("kept")}).FirstErr())

	broker.Crash()
	must(t, broker.Start(ctx))

	consumer, err := kgo.NewClient(kgo.SeedBrokers(broker.Brokers()...), kgo.ConsumeTopics("t"))
	must(t, err)
	defer consumer.Close()
	fetches := consumer.PollFetches(ctx)
	must(t, fetches.Err())
	if records := fetches.Records(); len(records) != 1 || string(records[0].Value) != "kept" {
		t.Errorf("got %v, want the one record", records)
	}
}
