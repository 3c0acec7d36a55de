package feed

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-db/millrace/internal/cluster"
	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/retry"
)

const (
	// longestTransaction keeps consumers moving, and a transaction far from its timeout.
	longestTransaction = time.Second
	transactionTimeout = time.Minute
	unsentRecords      = 10_000
	unsentBytes        = 4 << 20
)

// producer is the route's one transactional producer, which its sessions share. Records come with
// the marks that account for them, so any of those sessions, or a timer, can commit at any moment.
// After its first error it does nothing more: only a new lease can tell what has committed.
type producer struct {
	client *kgo.Client
	own    string
	// ctx is the lease's. One session's end must not fail the records of the others.
	ctx     context.Context
	cancel  func()
	failure atomic.Pointer[error]
	limits  sync.Map // the largest batch, by a topic's name

	mu     sync.Mutex
	open   *time.Timer // nil outside a transaction
	state  entries     // with the open transaction's edits
	topics map[string]topic
	marks  map[string]mark
	// These are the labels of those that the next commit must store.
	unsavedTopics, unsavedMarks map[string]bool
}

// newProducer takes the transactional id over, with a timeout that the broker allows.
func (t *Target) newProducer(ctx context.Context) (*producer, error) {
	for timeout := transactionTimeout; ; timeout /= 2 {
		p, err := t.fence(ctx, timeout)
		if !errors.Is(err, kerr.InvalidTransactionTimeout) {
			return p, err
		}
		if p.close(ctx); timeout < 3*longestTransaction {
			return nil, retry.Stopf("%w; raise the brokers' transaction.max.timeout.ms to 60000", err)
		}
	}
}

func (t *Target) fence(ctx context.Context, timeout time.Duration) (p *producer, err error) {
	p = &producer{own: t.OwnTopic().Name, unsavedTopics: map[string]bool{}, unsavedMarks: map[string]bool{}}
	p.client, err = t.Kafka.Client(
		kgo.TransactionalID(t.TransactionalID()), kgo.TransactionTimeout(timeout), kgo.ConcurrentTransactionsBackoff(2*time.Millisecond),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.WithCompressor(cluster.Snappy{}),
		kgo.ProducerBatchMaxBytesFn(p.limitOf), kgo.MaxBufferedRecords(unsentRecords),
	)
	if err != nil {
		return nil, err
	}
	p.ctx, p.cancel = context.WithCancel(ctx)
	fencing, cancel := context.WithTimeout(ctx, transactionTimeout)
	defer cancel()
	_, _, err = p.client.ProducerID(fencing)
	return p, cluster.Describe("take over the transactional id "+t.TransactionalID(), err)
}

func (p *producer) limitOf(topic string) int32 {
	if limit, known := p.limits.Load(topic); known {
		return limit.(int32)
	}
	return largestMessage
}

// resume takes up the committed state, of whose topics only these still stand.
func (p *producer) resume(state entries, topics map[string]topic) (err error) {
	p.state, p.topics = state, topics
	p.marks, err = all[mark](state, markKey)
	return err
}

func (p *producer) fail(doing string, err error) error {
	if err != nil {
		p.failure.CompareAndSwap(nil, new(cluster.Describe(doing, err)))
	}
	return p.failed()
}

func (p *producer) failed() error { return *cmp.Or(p.failure.Load(), new(error)) }

func (p *producer) snapshot() (entries, map[string]topic) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return maps.Clone(p.state), maps.Clone(p.topics)
}

// lookUp returns a topic without a Name if the feed has none of that label.
func (p *producer) lookUp(label string) (topic, mark) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.topics[label], p.marks[label]
}

func (p *producer) ownedBy(table lcr.TableID) (owned []topic) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, t := range p.topics {
		if t.Owner == table {
			owned = append(owned, t)
		}
	}
	return owned
}

// note has the next commit store a topic.
func (p *producer) note(t topic) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.topics[t.Label], p.unsavedTopics[t.Label] = t, true
}

// noteValue has the next commit store the schema of a topic's values.
func (p *producer) noteValue(label string, schema schemaID) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if t := p.topics[label]; t.Value != schema {
		t.Value = schema
		p.topics[label], p.unsavedTopics[label] = t, true
	}
}

// setMark has the next commit store a mark.
func (p *producer) setMark(label string, m mark) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.marks[label], p.unsavedMarks[label] = m, true
}

// advance is how some records move a topic's mark.
type advance struct {
	label string
	move  func(mark) mark
}

// send adds records to the transaction. They must not change afterwards.
func (p *producer) send(records []kgo.Record, advances ...advance) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, a := range advances {
		p.marks[a.label], p.unsavedMarks[a.label] = a.move(p.marks[a.label]), true
	}
	return p.produce(records)
}

func (p *producer) produce(records []kgo.Record) error {
	if err := p.failed(); err != nil || len(records) == 0 {
		return err
	}
	if p.open == nil {
		if err := p.fail("begin a transaction", p.client.BeginTransaction()); err != nil {
			return err
		}
		p.open = time.AfterFunc(longestTransaction, func() { _ = p.commit() }) // The next call reports its error.
	}
	if p.client.BufferedProduceBytes() > unsentBytes {
		if err := p.fail("write records", p.client.Flush(p.ctx)); err != nil {
			return err
		}
	}
	answered, now := p.answered, time.Now()
	for i := range records {
		records[i].Timestamp = now
		p.client.Produce(p.ctx, &records[i], answered)
	}
	return p.failed()
}

func (p *producer) answered(record *kgo.Record, err error) {
	if err != nil {
		_ = p.fail("write to "+record.Topic, err)
	}
}

// store adds edits of the state to the transaction. They make the marks of the covered topics needless.
func (p *producer) store(edits entries, covered map[string]bool) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.unsavedMarks, func(label string, _ bool) bool { return covered[label] })
	return p.write(edits)
}

func (p *producer) write(edits entries) error {
	var records []kgo.Record
	for key, value := range edits {
		records = append(records, kgo.Record{Topic: p.own, Partition: statePartition, Key: []byte(key), Value: value})
		p.state.set(key, value)
	}
	return p.produce(records)
}

func (p *producer) commit() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	unsaved := entries{}
	for label := range p.unsavedTopics {
		unsaved[topicKey+label] = encode(p.topics[label])
	}
	for label := range p.unsavedMarks {
		unsaved[markKey+label] = encode(p.marks[label])
	}
	if err := p.write(unsaved); err != nil || p.open == nil {
		return err
	}
	// The client would commit the rest of a transaction that has lost a record, so each answer is looked at first.
	if err := p.fail("write records", p.client.Flush(p.ctx)); err != nil {
		return err
	}
	if err := p.fail("commit", p.client.EndTransaction(p.ctx, kgo.TryCommit)); err != nil {
		return err
	}
	p.open.Stop()
	p.open = nil
	clear(p.unsavedTopics)
	clear(p.unsavedMarks)
	return nil
}

// close aborts what is open, which would otherwise hold consumers up until it times out.
func (p *producer) close(ctx context.Context) {
	p.cancel()
	_ = p.fail("write records", context.Canceled)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.open != nil {
		p.open.Stop()
		if p.client.AbortBufferedRecords(ctx) == nil {
			_ = p.client.EndTransaction(ctx, kgo.TryAbort)
		}
	}
	p.client.Close()
}
