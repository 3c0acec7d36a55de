package trail

import (
	"crypto/rand"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-db/millrace/internal/broker"
)

// startBroker returns a function that opens a site's topics on a new embedded broker.
func startBroker(t *testing.T) func(site string) *Topics {
	embedded, err := broker.Start(rand.Text())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(embedded.Close)
	return func(site string) *Topics {
		topics, err := Open(t.Context(), Address{Cluster: embedded.Options(), Pipeline: "test", Site: site})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(topics.Close)
		return topics
	}
}

func appendAll(t *testing.T, topics *Topics, records ...[]byte) {
	answers := make(chan error, len(records))
	for _, record := range records {
		topics.Append(t.Context(), record, func(err error) { answers <- err })
	}
	for range records {
		if err := <-answers; err != nil {
			t.Fatal(err)
		}
	}
}

// replay returns a reader that has already fetched records, and so needs no broker.
func replay(records [][]byte) *Reader {
	reader := &Reader{next: map[int32]int64{}}
	for offset, value := range records {
		reader.fetched = append(reader.fetched, &kgo.Record{Offset: int64(offset), Value: value})
	}
	return reader
}
