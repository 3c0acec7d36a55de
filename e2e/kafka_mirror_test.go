package e2e

import (
	"context"
	"crypto/rand"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/sandbox"
)

// fragmentedRows makes rows that Kafka's compression does not shrink, each too large for one record.
const fragmentedRows = `INSERT INTO blobs SELECT string_agg(md5(random()::text), '') FROM generate_series(1, 120000) g GROUP BY g % 3`

// testMirrorMaker has apply reach only the mirror's cluster, with the ACLs listed for it.
func testMirrorMaker(t *testing.T, k secureKafka) {
	p := discreet(shopPipeline(t, servers[len(servers)-1]))
	p.source.sql("CREATE TABLE blobs (body text); " + fragmentedRows)
	mirrorAs := func(user string) {
		mirror := k.withPassword(p, "SCRAM-SHA-256", user, kafkaPassword)
		mirror["prefix"], mirror["return_prefix"] = "east.", "west."
		p.routes[0]["mirror"] = mirror
	}
	mirrorAs("millrace")
	p.routes[0]["lanes"] = 2
	k.grantListed(t, p.launch("millrace check").requireExit(1), "ACLs for the topics of prod, mirrored for replica")
	p.run("millrace prepare")
	requireMentions(t, p.run("millrace check"), "warning: no copy named east."+p.topic("trail"))
	p.outgrowMirror()
	p.start("capture", "snapshot")
	mirrorAs("apply")
	p.kafka = settings{"brokers": k.MutualTLS} // where apply would be refused
	p.start("apply")
	p.kafka = nil
	p.running["apply"].awaitOutput("has arrived yet")

	startMirror := func() *sandbox.Process {
		mirror, err := sandbox.StartMirrorMaker(p.dir,
			sandbox.MirrorFlow{Alias: "east", From: p.brokers, To: k.Brokers(), Topics: []string{p.topic("trail"), p.topic("loads")}},
			sandbox.MirrorFlow{Alias: "west", From: k.Brokers(), To: p.brokers, Topics: []string{p.topic("requests")}})
		must(t, err)
		p.started = append(p.started, &program{mirror, t, "MirrorMaker"})
		return mirror
	}
	mirror := startMirror()
	p.requireStreaming()

	mirror.Kill()
	p.source.sql(fragmentedRows)
	p.source.sell()
	p.run("millrace instantiate public.sales")
	mirror = startMirror()
	p.requireStreaming()
	p.requireLoadsBegun(2)

	mirror.Kill()
	p.stopAll()
	mirrorAs("millrace")
	p.run("millrace teardown --yes")
	eventually(t, "the copies are gone", func() bool {
		left, err := k.admin.ListTopics(t.Context())
		return err == nil && !strings.Contains(strings.Join(left.Names(), " "), p.name+".")
	})
}

// outgrowMirror moves the source's offsets far beyond any that a mirror will reach.
func (p *pipeline) outgrowMirror() {
	client := p.kafkaClient(kgo.RecordPartitioner(kgo.RoundRobinPartitioner()))
	for _, topic := range []string{p.topic("trail"), p.topic("loads")} {
		filler := make([]*kgo.Record, 5000)
		for i := range filler {
			filler[i] = &kgo.Record{Topic: topic}
		}
		must(p.t, client.ProduceSync(p.t.Context(), filler...).FirstErr())
		p.expire(topic)
	}
}

func (p *pipeline) requireLoadsBegun(want int) {
	p.t.Helper()
	if got := strings.Count(p.running["snapshot"].Output(), "load begun"); got != want {
		p.t.Fatalf("snapshot began %d loads, want %d", got, want)
	}
}

// handMirror copies a partition when the test says so, under a prefix on the same broker.
// It writes in transactions, as MirrorMaker does in its exactly-once mode.
type handMirror struct {
	*pipeline
	writer *kgo.Client
	next   map[string]map[int32]int64
	loses  func(*kgo.Record) bool
}

var markerPartition, chunkPartitions = []int32{0}, []int32{1, 2, 3, 4}

// mirroredShop has capture and snapshot running, and apply waiting for a mirror that has copied nothing.
func mirroredShop(t *testing.T, mirrorPatience string) *handMirror {
	p := shopPipeline(t, newest(t))
	p.routes[0]["mirror"] = settings{"brokers": p.brokers, "prefix": "copy.", "patience": mirrorPatience}
	m := &handMirror{p, p.kafkaClient(kgo.TransactionalID(rand.Text()), kgo.RecordPartitioner(kgo.ManualPartitioner())), map[string]map[int32]int64{}, nil}
	p.run("millrace prepare")
	p.outgrowMirror()
	for kind, partitions := range map[string]int32{"trail": 1, "loads": 5} {
		_, err := kadm.NewClient(m.writer).CreateTopic(t.Context(), partitions, 1, nil, "copy."+p.topic(kind))
		must(t, err)
		m.skip(kind)
	}
	p.start("capture", "snapshot")
	return m
}

// skip passes over what a topic holds now.
func (m *handMirror) skip(kind string) {
	m.next[kind] = map[int32]int64{}
	m.endOffsets(m.topic(kind)).Each(func(end kadm.ListedOffset) { m.next[kind][end.Partition] = end.Offset })
}

func (m *handMirror) copy(kind string, partitions ...int32) {
	m.t.Helper()
	ctx, cancel := context.WithTimeout(m.t.Context(), patience)
	defer cancel()
	topic, next := m.topic(kind), m.next[kind]
	ends := m.endOffsets(topic)[topic]
	for _, partition := range partitions {
		if next[partition] >= ends[partition].Offset {
			continue
		}
		reader := m.kafkaClient(kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: {partition: kgo.NewOffset().At(next[partition])}}))
		must(m.t, m.writer.BeginTransaction())
		for next[partition] < ends[partition].Offset {
			fetches := reader.PollFetches(ctx)
			must(m.t, fetches.Err())
			for _, r := range fetches.Records() {
				if m.loses == nil || !m.loses(r) {
					must(m.t, m.writer.ProduceSync(ctx, &kgo.Record{Topic: "copy." + topic, Partition: partition, Value: r.Value, Timestamp: r.Timestamp}).FirstErr())
				}
				next[partition] = r.Offset + 1
			}
		}
		must(m.t, m.writer.EndTransaction(ctx, kgo.TryCommit))
		reader.Close()
	}
}

// requireStreaming copies everything until the target has followed a further change.
func (m *handMirror) requireStreaming() {
	m.t.Helper()
	m.source.sell()
	waiting := m.launch("millrace wait")
	eventually(m.t, "the target is in step", func() bool {
		m.running["apply"].requireAlive()
		m.copy("trail", 0)
		// The rows go first, or a slow copy would outlast a short patience.
		m.copy("loads", append(chunkPartitions, markerPartition...)...)
		return waiting.exited()
	})
	must(m.t, waiting.Wait())
	m.target.requireEqualTo(m.source)
}

func TestMirrorBringsTheEndOfALoadBeforeItsRows(t *testing.T) {
	m := mirroredShop(t, "5m")
	start := m.next["loads"][0]
	m.run("snapshot --once")
	m.copy("loads", markerPartition...)
	m.start("apply --log-level debug")
	m.running["apply"] = m.release("apply --log-level debug")
	m.running["apply"].awaitOutput("waiting for the mirror")
	m.next["loads"][0] = start
	m.copy("loads", markerPartition...)
	m.requireStreaming()
	m.requireLoadsBegun(0)
}

func TestMirrorLosesTheRowsOfALoad(t *testing.T) {
	m := mirroredShop(t, "1s")
	m.run("snapshot --once")
	m.copy("loads", markerPartition...)
	m.skip("loads")
	m.start("apply")
	m.running["apply"].awaitOutput("lost some of its rows")
	m.requireStreaming()
}

func TestMirrorLosesTheEndOfALoad(t *testing.T) {
	m := mirroredShop(t, "1s")
	m.run("snapshot --once")
	m.loses = func(r *kgo.Record) bool {
		marker, _ := new(lcr.Decoder).Decode(r.Value)
		switch marker.(type) {
		case *lcr.End, *lcr.Done:
			return true
		}
		return false
	}
	m.copy("loads", markerPartition...)
	m.loses = nil
	m.start("apply")
	m.requireStreaming()
}

func TestMirrorStartsAfterTheLoadThatSnapshotHas(t *testing.T) {
	m := mirroredShop(t, "1s")
	m.run("snapshot --once")
	m.skip("loads")
	m.start("apply")
	m.requireStreaming()
}
