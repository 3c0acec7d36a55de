package feed

import (
	"context"
	"testing"

	"github.com/millrace-db/millrace/internal/feed/envelope"
	"github.com/millrace-db/millrace/internal/feed/registry"
	"github.com/millrace-db/millrace/internal/fold"
	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/retry"
)

// oneID is a registry that gives every schema the same id.
type oneID struct {
	registry.Registry
	id int
}

func (r oneID) Register(context.Context, string, string) (int, error) { return r.id, nil }

func TestAnotherRegistryStopsAKeylessTopic(t *testing.T) {
	l := &lease{Link: newLink(t), producer: &producer{unsavedTopics: map[string]bool{}}}
	l.Format = envelope.Avro
	shape := &lcr.Table{Name: orders.Name, Columns: []lcr.Column{{Name: "n", Type: "integer"}}}
	opened, _, err := l.openTopic(t.Context(), shape)
	must(t, err)
	l.producer.topics = map[string]topic{opened.Label: opened}
	for _, id := range []int{1, 1, 2, 1} {
		l.registry = oneID{id: id}
		if _, err := l.newWriter(t.Context(), fold.NewTable(shape)); retry.IsFinal(err) != (id == 2) {
			t.Errorf("with schema %d: %v", id, err)
		}
	}
}
