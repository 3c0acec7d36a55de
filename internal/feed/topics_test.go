package feed

import (
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-db/millrace/internal/feed/envelope"
	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/trail"
)

var orders = &lcr.Table{Name: lcr.Name{Schema: "public", Table: "orders"}, Key: []string{"id"}}

const ordersTopic = "shop.public.orders"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newLink(t *testing.T) *Link {
	brokers := kfake.MustCluster(kfake.NumBrokers(1))
	t.Cleanup(brokers.Close)
	target := &Target{Site: "lake", Kafka: trail.Address{Pipeline: "shop", Cluster: []kgo.Opt{kgo.SeedBrokers(brokers.ListenAddrs()...)}}}
	target.Options = envelope.Options{Prefix: "shop", Format: envelope.JSON}
	l, err := target.Connect()
	must(t, err)
	t.Cleanup(l.Close)
	return l
}

func TestAbortedRecordsDoNotOccupyATopic(t *testing.T) {
	l, ctx := newLink(t), t.Context()
	_, _, err := l.openTopic(ctx, orders)
	must(t, err)
	writer, err := l.Kafka.Client(kgo.TransactionalID(l.TransactionalID()))
	must(t, err)
	defer writer.Close()
	for _, commits := range []kgo.TransactionEndTry{kgo.TryAbort, kgo.TryCommit} {
		must(t, writer.BeginTransaction())
		written := writer.ProduceSync(ctx, &kgo.Record{Topic: ordersTopic, Key: []byte("1"), Value: []byte("{}")})
		must(t, errors.Join(written.FirstErr(), writer.EndTransaction(ctx, commits)))
		if _, occupied, err := l.openTopic(ctx, orders); err != nil || (occupied != nil) != bool(commits) {
			t.Errorf("committed is %v, and the topic is occupied up to %v: %v", commits, occupied, err)
		}
	}
}

func TestOnlyATopicWithoutSettingsGetsTheFeeds(t *testing.T) {
	for policy, own := range map[string]map[string]*string{"compact": nil, "delete": {cleanupPolicy: new("delete")}} {
		l := newLink(t)
		_, err := kadm.NewClient(l.client).CreateTopic(t.Context(), 1, 1, own, ordersTopic)
		must(t, err)
		_, _, err = l.openTopic(t.Context(), orders)
		must(t, err)
		found, err := l.findTopic(t.Context(), orders.Name, true)
		must(t, err)
		if flaws := flawsOf(found); found.Settings[cleanupPolicy] != policy || (flaws == nil) != (own == nil) {
			t.Errorf("want policy %s, and got %s with the flaws %v", policy, found.Settings[cleanupPolicy], flaws)
		}
	}
}
