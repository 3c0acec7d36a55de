package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

func ctasData(size scale) dataset { return ordersData(size.of(1_000_000)) }

// measureCTAS times a table that is made from the orders, from its commit until the target has it, and weighs what it adds to Kafka.
func measureCTAS(ctx context.Context, t *trial) (measurement, error) {
	if err := t.startStreaming(ctx); err != nil {
		return measurement{}, err
	}
	held, err := t.kafkaBytes(ctx)
	if err != nil {
		return measurement{}, err
	}
	before := t.usage()
	if err := t.source.run(ctx, "CREATE TABLE invoices AS SELECT *, quantity * price AS total FROM orders"); err != nil {
		return measurement{}, err
	}
	committed := time.Now()
	if err := t.pipeline.awaitStreaming(ctx); err != nil {
		return measurement{}, err
	}
	result := measurement{timings: []timing{{value: time.Since(committed)}}, usage: t.usage().since(before)}
	result.sent, err = t.kafkaBytes(ctx)
	result.sent -= held
	return result, err
}

// kafkaBytes is the size of the trial's topics on the broker's disk.
func (t *trial) kafkaBytes(ctx context.Context) (total int64, err error) {
	client, err := kgo.NewClient(kgo.SeedBrokers(t.rig.kafka.Brokers()...))
	if err != nil {
		return 0, err
	}
	defer client.Close()
	brokers, err := kadm.NewClient(client).DescribeAllLogDirs(ctx, nil)
	if err != nil {
		return 0, fmt.Errorf("ask Kafka for the topics' sizes: %w", err)
	}
	for _, dirs := range brokers {
		dirs.EachPartition(func(partition kadm.DescribedLogDirPartition) {
			if strings.HasPrefix(partition.Topic, t.name+".") {
				total += partition.Size
			}
		})
	}
	return total, nil
}
