package trail

import (
	"context"
	"math/rand/v2"
	"strings"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-db/millrace/internal/cluster"
	"github.com/millrace-db/millrace/internal/finding"
	"github.com/millrace-db/millrace/internal/retry"
)

const unsentBytes = 16 << 20

// Topics is a connection to one source's topics. It is safe for concurrent use.
type Topics struct {
	address                Address
	trail, loads, requests cluster.Topic
	client                 *kgo.Client
	admin                  *kadm.Client

	answers            answers
	writer             int64
	fragmented, chunks atomic.Int64
}

// Connect returns at once, and changes nothing in Kafka.
func Connect(address Address) (*Topics, error) {
	client, err := address.Client(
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

// Open connects, refuses topics that cannot work, and creates those that are missing.
func Open(ctx context.Context, address Address) (*Topics, error) {
	t, err := Connect(address)
	if err != nil {
		return nil, err
	}
	if err := t.prepare(ctx); err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}

// Close fails whatever is still unsent.
func (t *Topics) Close() { t.client.Close() }

func (t *Topics) all() []cluster.Topic { return []cluster.Topic{t.trail, t.loads, t.requests} }

func (t *Topics) prepare(ctx context.Context) error {
	found, missing, err := cluster.Survey(ctx, t.client, t.all()...)
	if err != nil {
		return err
	}
	for _, topic := range found {
		for _, f := range topic.Findings() {
			if f.Level == finding.Problem {
				return retry.Stopf("%s", f.Message)
			}
		}
	}
	return t.address.Policy.Create(ctx, t.client, missing...)
}

// Check says which topics are missing, and what is wrong or unsafe in the others.
func (t *Topics) Check(ctx context.Context) (findings []finding.Finding, err error) {
	found, missing, err := cluster.Survey(ctx, t.client, t.all()...)
	if len(missing) > 0 {
		findings = append(findings, finding.Finding{Level: finding.Pending, Message: "create " + strings.Join(cluster.Names(missing), ", ")})
	}
	for _, topic := range found {
		findings = append(findings, topic.Findings()...)
	}
	return findings, err
}

// Delete removes the topics.
func (t *Topics) Delete(ctx context.Context) error {
	return cluster.Delete(ctx, t.client, cluster.Names(t.all())...)
}
