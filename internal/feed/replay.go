package feed

import (
	"context"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-db/millrace/internal/feed/envelope"
	"github.com/millrace-db/millrace/internal/feed/registry"
	"github.com/millrace-db/millrace/internal/retry"
)

// replay adds a topic's records below ends to a stock, and returns a decoder of them.
func (l *Link) replay(ctx context.Context, into *stock, t topic, ends positions, schemas registry.Registry) (*envelope.Decoder, error) {
	codec, err := l.codecFor(t, t.Shape)
	if err != nil {
		return nil, err
	}
	decoder := codec.Decoder(func(id int) (string, error) { return schemas.Schema(ctx, id) })
	return decoder, l.read(ctx, t.Name, t.Since, ends, func(record *kgo.Record) error {
		return into.replay(record, record.Offset < t.Outdated[record.Partition], decoder)
	})
}

// read visits a topic's committed records between two sets of offsets, one partition after another.
func (l *Link) read(ctx context.Context, name string, from, ends positions, visit func(*kgo.Record) error) error {
	starts, err := l.starts.of(ctx, name)
	for partition, end := range ends {
		if err != nil {
			break
		}
		r := reader{Target: l.Target, topic: name, partition: partition, next: max(starts[partition], from[partition])}
		err = r.until(ctx, end, visit)
		r.close()
	}
	return err
}

// takeStock replays all that the route has written to a topic.
func (l *lease) takeStock(ctx context.Context, into *stock, t topic) (*envelope.Decoder, error) {
	ends, err := l.committedEnds(ctx, t.Name)
	if err != nil {
		return nil, err
	}
	return l.replay(ctx, into, t, ends, l.registry)
}

// retractUnwanted deletes the rows that a topic has and should not, each in the schema and the partition of its record.
func (l *lease) retractUnwanted(ctx context.Context, from *stock, t topic, decoder *envelope.Decoder, at envelope.Event) error {
	limit, err := l.limitOf(ctx, t.Name)
	if err != nil {
		return err
	}
	var b batch
	err = from.each(ctx, func(it *item) error {
		for range it.held - it.wanted {
			encoded, err := decoder.AppendRetraction(append(b.room(), it.key...), it.value, &at)
			if err != nil {
				return err
			}
			if err := requireFit(encoded, t.Name, limit); err != nil {
				return retry.Stopf("cannot delete a row of %s: %w", t.Shape.Name, err)
			}
			b.add(t.Name, it.partition, encoded, len(it.key))
			if b.bury(); b.full() {
				if err := l.producer.send(b.take()); err != nil {
					return err
				}
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return l.producer.send(b.take())
}

// empty deletes every row that a topic has.
func (l *lease) empty(ctx context.Context, t *topic, at envelope.Event) error {
	_, reached := l.producer.lookUp(t.Label)
	l.producer.setMark(t.Label, mark{Through: reached.Through}) // No load can go on from where it was.
	held := newStock()
	defer held.Close()
	decoder, err := l.takeStock(ctx, held, *t)
	if err == nil {
		err = l.retractUnwanted(ctx, held, *t, decoder, at)
	}
	if err == nil {
		t.Since, err = l.committedEnds(ctx, t.Name)
	}
	if err == nil {
		l.producer.note(*t)
	}
	return err
}
