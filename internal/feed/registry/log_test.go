package registry

import (
	"fmt"
	"net"
	"net/http"
	"reflect"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"
	"golang.org/x/sync/errgroup"

	"github.com/millrace-db/millrace/internal/trail"
)

func newCluster(t *testing.T) *kfake.Cluster {
	t.Helper()
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1))
	must(t, err)
	t.Cleanup(cluster.Close)
	return cluster
}

func open(t *testing.T, cluster *kfake.Cluster) *Log {
	t.Helper()
	log, err := Open(t.Context(), trail.Address{Cluster: []kgo.Opt{kgo.SeedBrokers(cluster.ListenAddrs()...)}})
	must(t, err)
	t.Cleanup(log.Close)
	return log
}

func serve(t *testing.T, log *Log) *sr.Client {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	var serving errgroup.Group
	serving.Go(func() error { return log.Serve(t.Context(), listener) })
	t.Cleanup(func() { must(t, serving.Wait()) })
	client, err := sr.NewClient(sr.URLs("http://"+listener.Addr().String()), sr.HTTPClient(http.DefaultClient))
	must(t, err)
	return client
}

func TestWritersAgree(t *testing.T) {
	const schemas = 8
	cluster := newCluster(t)
	logs := []*Log{open(t, cluster), open(t, cluster), open(t, cluster)}
	var writing errgroup.Group
	for _, log := range logs {
		for i := range schemas {
			writing.Go(func() error {
				_, err := log.Register(t.Context(), subject, fmt.Sprintf(`{"type":"fixed","name":"F","size":%d}`, i))
				return err
			})
		}
	}
	must(t, writing.Wait())
	late := open(t, cluster)
	must(t, late.catchUp(t.Context()))
	for _, log := range logs {
		if len(log.catalog.versions[subject]) != schemas || !reflect.DeepEqual(log.catalog, late.catalog) {
			t.Errorf("a writer has %v, and a reader %v", log.catalog.versions, late.catalog.versions)
		}
	}
}

func TestIDsDoNotDependOnTheTopic(t *testing.T) {
	first, second := open(t, newCluster(t)), open(t, newCluster(t))
	register(t, first, withNumber)
	if a, b := register(t, first, withText), register(t, second, withText); a != b {
		t.Errorf("one schema has the ids %d and %d", a, b)
	}
	_, err := second.Schema(t.Context(), register(t, first, withNumber))
	requireStop(t, err, Topic)
}

func TestSchemasWithOneHash(t *testing.T) {
	c := newCatalog()
	taken := c.idOf(withText)
	c.schemas[taken] = withNumber
	c.add(subject, withText)
	if id, found := c.find(subject, withText); !found || c.schemas[id] != withText || c.schemas[taken] != withNumber {
		t.Errorf("the catalog is %v", c.schemas)
	}
}

func TestForeignRecordInTheTopic(t *testing.T) {
	log := open(t, newCluster(t))
	must(t, log.client.ProduceSync(t.Context(), &kgo.Record{Topic: Topic, Key: []byte("k"), Value: []byte(`{"format":2}`)}).FirstErr())
	_, err := log.Register(t.Context(), subject, withText)
	requireStop(t, err, "offset 0", "upgrade")
}

func TestServer(t *testing.T) {
	cluster, ctx := newCluster(t), t.Context()
	// Another process writes, after the server has started.
	client, writer := serve(t, open(t, cluster)), open(t, cluster)
	if subjects, err := client.Subjects(ctx); err != nil || subjects == nil || len(subjects) > 0 {
		t.Fatalf("the subjects are %#v: %v", subjects, err)
	}
	first := register(t, writer, withNumber)
	if got, err := client.SchemaByID(ctx, first); err != nil || got.Schema != withNumber {
		t.Errorf("schema %d is %v: %v", first, got, err)
	}
	second := register(t, writer, withText)
	if got, err := client.SchemaByVersion(ctx, subject, -1); err != nil || got.ID != second || got.Version != 2 {
		t.Errorf("the latest version is %v: %v", got, err)
	}
	if got, err := client.SubjectVersions(ctx, subject); err != nil || !slices.Equal(got, []int{1, 2}) {
		t.Errorf("the versions are %v: %v", got, err)
	}
	if got, err := client.SchemaUsagesByID(ctx, second); err != nil || len(got) != 1 || got[0].Subject != subject {
		t.Errorf("schema %d is used by %v: %v", second, got, err)
	}
	respelled := sr.Schema{Schema: `{"name": "shop.Value", "fields": [{"type": "int", "name": "v"}], "type": "record"}`}
	if got, err := client.LookupSchema(ctx, subject, respelled); err != nil || got.ID != first || got.Version != 1 {
		t.Errorf("the lookup found %v: %v", got, err)
	}

	for path, want := range map[string]int{
		"GET /schemas/ids/7": 404, "GET /schemas/ids/x": 404, "GET /subjects/other/versions": 404, "GET /subjects/" + subject + "/versions/3": 404,
		"GET /associations/resources/-/orders": 404, "POST /subjects/" + subject + "/versions": 422, "DELETE /subjects/" + subject: 422,
	} {
		var method string
		_, _ = fmt.Sscan(path, &method, &path)
		if err := client.Do(ctx, method, path, respelled, nil); status(err) != want {
			t.Errorf("%s %s: got %v, want status %d", method, path, err, want)
		}
	}

	cluster.Close()
	if got, err := client.SchemaTextByID(ctx, first); err != nil || !reflect.DeepEqual(normalize(got), normalize(withNumber)) {
		t.Errorf("without Kafka, schema %d is %s: %v", first, got, err)
	}
}
