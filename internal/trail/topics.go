package trail

import (
	"context"
	"math/rand/v2"
	"slices"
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
	origin                 *Topics // takes the requests, if they go to another cluster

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
		kgo.WithCompressor(cluster.Snappy{}),
	)
	if err != nil {
		return nil, err
	}
	t := &Topics{address: address, client: client, admin: kadm.NewClient(client), writer: rand.Int64()}
	t.trail, t.loads, t.requests = address.topics()
	if mirror := address.Mirror; mirror != nil && mirror.Origin != nil {
		if t.origin, err = Connect(Address{Cluster: mirror.Origin, Pipeline: address.Pipeline, Site: address.Site}); err != nil {
			client.Close()
			return nil, err
		}
	}
	return t, nil
}

// Open connects and prepares. While a mirror has yet to create its copies, it fails with an error that passes.
func Open(ctx context.Context, address Address) (*Topics, error) {
	t, err := Connect(address)
	if err != nil {
		return nil, err
	}
	unmirrored, err := t.Prepare(ctx)
	if err == nil && len(unmirrored) > 0 {
		err = notMirrored(unmirrored)
	}
	if err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}

// Close fails whatever is still unsent.
func (t *Topics) Close() {
	if t.client.Close(); t.origin != nil {
		t.origin.Close()
	}
}

// survey returns what is wrong with the topics that exist, and which are yet to be created or mirrored.
func (t *Topics) survey(ctx context.Context) (findings []finding.Finding, uncreated, unmirrored []cluster.Topic, err error) {
	own, copies := t.address.layout()
	found, missing, err := cluster.Survey(ctx, t.client, slices.Concat(own, copies)...)
	for _, topic := range found {
		findings = append(findings, topic.Findings()...)
	}
	for _, topic := range missing {
		if slices.Contains(cluster.Names(own), topic.Name) {
			uncreated = append(uncreated, topic)
		} else {
			unmirrored = append(unmirrored, topic)
		}
	}
	return findings, uncreated, unmirrored, err
}

// Prepare refuses topics that cannot work, and creates the missing ones that are not a mirror's to create.
func (t *Topics) Prepare(ctx context.Context) (unmirrored []cluster.Topic, err error) {
	findings, uncreated, unmirrored, err := t.survey(ctx)
	if err != nil {
		return nil, err
	}
	for _, f := range findings {
		if f.Level == finding.Problem {
			return nil, retry.Stopf("%s", f.Message)
		}
	}
	return unmirrored, t.address.Policy.Create(ctx, t.client, uncreated...)
}

// Check says which topics are missing, and what is wrong or unsafe in the others.
func (t *Topics) Check(ctx context.Context) ([]finding.Finding, error) {
	findings, uncreated, unmirrored, err := t.survey(ctx)
	if len(uncreated) > 0 {
		findings = append(findings, finding.Finding{Level: finding.Pending, Message: "create " + strings.Join(cluster.Names(uncreated), ", ")})
	}
	if len(unmirrored) > 0 {
		findings = append(findings, finding.Finding{Level: finding.Warning, Message: notMirrored(unmirrored).Error()})
	}
	return findings, err
}

// Delete removes the topics, or a mirror's copies of them.
func (t *Topics) Delete(ctx context.Context) error {
	return cluster.Delete(ctx, t.client, cluster.Names(slices.Concat(t.address.layout()))...)
}
