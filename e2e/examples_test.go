package e2e

import (
	"encoding/binary"
	"encoding/json"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/millrace-db/millrace/internal/feed/registry"
	"github.com/millrace-db/millrace/internal/trail"
)

// publishSamples writes the sample records to a topic, and returns the URL of a registry with their schemas.
func publishSamples(t *testing.T, topic string) string {
	t.Helper()
	var samples struct {
		Schemas []string
		Records []struct {
			Key, Value []byte
			Aborted    bool
		}
	}
	text, err := os.ReadFile("../examples/samples/orders.json")
	must(t, err)
	must(t, json.Unmarshal(text, &samples))

	ctx, address := t.Context(), trail.Address{Cluster: []kgo.Opt{kgo.SeedBrokers(kafka.Brokers()...)}}
	schemas, err := registry.Open(ctx, address)
	must(t, err)
	t.Cleanup(schemas.Close)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	var serving errgroup.Group
	serving.Go(func() error { return schemas.Serve(ctx, listener) })
	t.Cleanup(func() { must(t, serving.Wait()) })
	// A sample names its schema by its place in the file.
	registered := func(data []byte, subject string) []byte {
		if data != nil {
			id, err := schemas.Register(ctx, subject, samples.Schemas[binary.BigEndian.Uint32(data[1:])])
			must(t, err)
			binary.BigEndian.PutUint32(data[1:], uint32(id))
		}
		return data
	}

	client, err := address.Client(kgo.TransactionalID(topic))
	must(t, err)
	defer client.Close()
	_, err = kadm.NewClient(client).CreateTopic(ctx, 2, 1, nil, topic)
	must(t, err)
	for _, sample := range samples.Records {
		must(t, client.BeginTransaction())
		record := &kgo.Record{Topic: topic, Key: registered(sample.Key, topic+"-key"), Value: registered(sample.Value, topic+"-value")}
		must(t, client.ProduceSync(ctx, record).FirstErr())
		must(t, client.EndTransaction(ctx, kgo.TransactionEndTry(!sample.Aborted)))
	}
	// A transaction's markers are written after it has ended.
	eventually(t, "the last transaction is complete", func() bool {
		described, err := kadm.NewClient(client).DescribeTransactions(ctx, topic)
		must(t, err)
		return strings.HasPrefix(described[topic].State, "Complete")
	})
	return "http://" + listener.Addr().String()
}

func TestExamples(t *testing.T) {
	t.Parallel()
	topic := uniqueName("samples") + ".public.orders"
	brokers, schemas := strings.Join(kafka.Brokers(), ","), publishSamples(t, topic)
	want, err := os.ReadFile("../examples/samples/orders.tsv")
	must(t, err)
	for language, got := range map[string]string{
		"Go":     consume(t, "go", "run", "./examples/go", brokers, schemas, topic),
		"Python": python(t, "examples/python/into_duckdb.py", brokers, schemas, topic, filepath.Join(t.TempDir(), "shop.duckdb")),
		"Java":   java(t, "java-clients", "examples/java/Orders.java", brokers, schemas, topic),
	} {
		if got != string(want) {
			t.Errorf("%s prints\n%swant\n%s", language, got, want)
		}
	}
}
