// Package trail writes and reads a source's three topics. It is the only code that knows their layout:
//
//	<name>.<site>.trail     one partition of batches
//	<name>.<site>.loads     markers in partition 0, chunks in the others
//	<name>.<site>.requests  one partition of requests
package trail

import (
	"cmp"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-db/millrace/internal/cluster"
	"github.com/millrace-db/millrace/internal/retry"
)

const (
	chunkPartitions = 4
	day             = 24 * time.Hour
)

// Address says where one source's topics are. A route keeps its own groups and topics on the same cluster.
type Address struct {
	Cluster        []kgo.Opt
	Policy         cluster.Policy // for new topics
	Pipeline, Site string
	Mirror         *Mirror // nil on the cluster that the source writes to
	// Returns are the prefixes under which mirrors bring requests back to the source's cluster.
	Returns []string
}

func (a Address) topics() (trail, loads, requests cluster.Topic) {
	prefix := a.Pipeline + "." + a.Site + "."
	copied := prefix
	if a.Mirror != nil {
		copied = a.Mirror.Prefix + prefix
	}
	return cluster.Topic{Name: copied + "trail", Partitions: 1, Retention: cmp.Or(a.Policy.TrailRetention, 7*day)},
		cluster.Topic{Name: copied + "loads", Partitions: 1 + chunkPartitions, Retention: cmp.Or(a.Policy.LoadsRetention, 2*day)},
		cluster.Topic{Name: prefix + "requests", Partitions: 1, Retention: day}
}

// returned are the copies of other clusters' requests. One without a prefix is the requests topic itself.
func (a Address) returned() (topics []cluster.Topic) {
	_, _, requests := a.topics()
	for _, prefix := range slices.Compact(slices.Sorted(slices.Values(a.Returns))) {
		if prefix != "" {
			topics = append(topics, cluster.Topic{Name: prefix + requests.Name, Partitions: 1, Retention: requests.Retention})
		}
	}
	return topics
}

// layout returns the topics on this cluster: those that Millrace creates, and those that it waits for a mirror to.
func (a Address) layout() (own, copies []cluster.Topic) {
	switch trail, loads, requests := a.topics(); {
	case a.Mirror == nil:
		return append([]cluster.Topic{trail, loads, requests}, a.returned()...), nil
	case a.Mirror.Origin == nil:
		return []cluster.Topic{requests}, []cluster.Topic{trail, loads}
	default:
		return nil, []cluster.Topic{trail, loads}
	}
}

// Client returns a new client of the cluster, which connects when it is first used.
func (a Address) Client(extra ...kgo.Opt) (*kgo.Client, error) {
	common := []kgo.Opt{kgo.ClientID("millrace"), kgo.MetadataMinAge(50 * time.Millisecond), kgo.DisableClientMetrics()}
	client, err := kgo.NewClient(slices.Concat(a.Cluster, common, extra)...)
	if err != nil {
		return nil, retry.Stopf("kafka: %w", err)
	}
	return client, nil
}

// Names returns those of the source's topics.
func (a Address) Names() []string {
	trail, loads, requests := a.topics()
	return []string{trail.Name, loads.Name, requests.Name}
}
