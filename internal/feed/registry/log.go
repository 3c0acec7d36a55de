package registry

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-db/millrace/internal/cluster"
	"github.com/millrace-db/millrace/internal/retry"
	"github.com/millrace-db/millrace/internal/trail"
)

// Topic is shared by all feeds of a cluster, so any of their servers knows every schema.
const Topic = "millrace.schemas"

const entryFormat = 1

// entry is a record of the topic, in JSON.
type entry struct {
	Format  int    `json:"format"`
	Subject string `json:"subject"`
	Schema  string `json:"schema"`
}

// Log is the Registry in a Kafka topic. Any number of processes may write it: the topic's order settles ids and versions.
type Log struct {
	address trail.Address
	client  *kgo.Client

	reading sync.Mutex // held while Kafka is asked, which must not delay those whom the catalog can answer
	next    int64

	mutex   sync.RWMutex
	catalog *catalog
}

// Open creates the topic in the address's cluster, if it is missing.
func Open(ctx context.Context, address trail.Address) (*Log, error) {
	client, err := address.Client(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0))
	if err != nil {
		return nil, err
	}
	// No two records share a key, so compaction removes none, and it keeps retention away.
	_, missing, err := cluster.Survey(ctx, client, cluster.Topic{Name: Topic, Partitions: 1, Settings: map[string]string{"cleanup.policy": "compact"}})
	if err == nil {
		err = address.Policy.Create(ctx, client, missing...)
	}
	if err != nil {
		client.Close()
		return nil, err
	}
	return &Log{address: address, client: client, catalog: newCatalog()}, nil
}

// Close disconnects from Kafka.
func (l *Log) Close() { l.client.Close() }

// Register makes no check of compatibility.
func (l *Log) Register(ctx context.Context, subject, schema string) (id int, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	find := func(c *catalog) (found bool) {
		id, found = c.find(subject, schema)
		return found
	}
	if found, err := l.search(ctx, find); found || err != nil {
		return id, err
	}
	value, _ := json.Marshal(entry{entryFormat, subject, schema}) // Strings always can be.
	record := &kgo.Record{Topic: Topic, Key: []byte(rand.Text()), Value: value}
	if err := l.client.ProduceSync(ctx, record).FirstErr(); err != nil {
		return 0, describe(err)
	}
	l.reading.Lock()
	if record.Offset == l.next { // which saves reading it back
		err = l.take(record)
	}
	l.reading.Unlock()
	if err != nil {
		return 0, err
	}
	found, err := l.search(ctx, find)
	if err == nil && !found {
		err = describe(fmt.Errorf("the schema of %s is not there after it was written", subject))
	}
	return id, err
}

// Schema returns the schema with that id.
func (l *Log) Schema(ctx context.Context, id int) (schema string, err error) {
	found, err := l.search(ctx, func(c *catalog) bool {
		schema = c.schemas[id]
		return schema != ""
	})
	if err == nil && !found {
		err = retry.Stopf("the topic %s has no schema %d: the feed was written with another registry, or that topic was deleted", Topic, id)
	}
	return schema, err
}

// search reads what is new in the topic only if find fails without it.
func (l *Log) search(ctx context.Context, find func(*catalog) bool) (bool, error) {
	if l.view(find) {
		return true, nil
	}
	if err := l.catchUp(ctx); err != nil {
		return false, err
	}
	return l.view(find), nil
}

func (l *Log) view(look func(*catalog) bool) bool {
	l.mutex.RLock()
	defer l.mutex.RUnlock()
	return look(l.catalog)
}

func (l *Log) end(ctx context.Context) (int64, error) {
	ends, err := kadm.NewClient(l.client).ListEndOffsets(ctx, Topic)
	if err == nil {
		err = ends.Error()
	}
	end, _ := ends.Lookup(Topic, 0)
	return end.Offset, err
}

func (l *Log) catchUp(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	l.reading.Lock()
	defer l.reading.Unlock()
	end, err := l.end(ctx)
	if err != nil || end == l.next {
		return describe(err)
	}
	if end < l.next { // The topic was made anew.
		l.next = 0
	}
	reader, err := l.address.Client(kgo.FetchMaxWait(50*time.Millisecond),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{Topic: {0: kgo.NewOffset().At(l.next)}}))
	if err != nil {
		return describe(err)
	}
	defer reader.Close()
	for l.next < end {
		fetches := reader.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return describe(err)
		}
		for record := range fetches.RecordsAll() {
			if err := l.take(record); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *Log) take(record *kgo.Record) error {
	var e entry
	if json.Unmarshal(record.Value, &e) != nil || e.Format != entryFormat || e.Schema == "" {
		return retry.Stopf("offset %d of the topic %s is no schema in format %d: upgrade Millrace, and let nothing else write that topic",
			record.Offset, Topic, entryFormat)
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.catalog.add(e.Subject, e.Schema)
	l.next = record.Offset + 1
	return nil
}

func describe(err error) error { return cluster.Describe("use the schemas in "+Topic, err) }
