package trail

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/offsets"
	"github.com/millrace-db/millrace/internal/retry"
)

func requireNamed(t *testing.T, err error, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !retry.IsFinal(err) || !strings.Contains(err.Error(), phrase) {
			t.Fatalf("got %v, want a final error with %q", err, phrase)
		}
	}
}

func halves(record []byte) (first, second []byte) {
	half := len(record) / 2
	return (&lcr.Fragment{Count: 2, Data: record[:half]}).Encode(), (&lcr.Fragment{Index: 1, Count: 2, Data: record[half:]}).Encode()
}

func damagedRecords(t testing.TB) map[string][]byte {
	encode := func(record any) []byte {
		encoded, err := lcr.Encode(record)
		if err != nil {
			t.Fatal(err)
		}
		return encoded
	}
	builder := lcr.NewBatchBuilder("", offsets.LSN{})
	builder.Begin(offsets.Commit{}, "")
	_ = builder.Add(&lcr.Change{Op: lcr.Revise, New: lcr.Row(nil).AppendText([]byte("no revision"))})
	notice, _ := builder.Cut(offsets.LSN{}, false)
	_ = builder.Add(&lcr.Change{Op: lcr.Insert, Layout: &lcr.Layout{Fields: make([]lcr.Field, 2)}, New: lcr.Row(nil).AppendText(nil)})
	narrow, _ := builder.Cut(offsets.LSN{}, false)
	return map[string][]byte{
		"foreign":                       []byte("hello"),
		"empty":                         nil,
		"a row that lacks a value":      narrow,
		"a notice that is none":         notice,
		"a chunk with a short row":      (&lcr.Chunk{Rows: 2, Data: []byte("a\tb\nc\n")}).Encode(),
		"a chunk that lacks a row":      (&lcr.Chunk{Rows: 2, Data: []byte("a\n")}).Encode(),
		"a fragment of very many":       (&lcr.Fragment{Count: 1 << 40}).Encode(),
		"a fragment of a fragment":      (&lcr.Fragment{Count: 1, Data: (&lcr.Fragment{Count: 2}).Encode()}).Encode(),
		"a load that lacks its offsets": encode(&lcr.Begin{}),
	}
}

func TestADamagedRecordIsNamedByItsTopicAndOffset(t *testing.T) {
	for name, record := range damagedRecords(t) {
		t.Run(name, func(t *testing.T) {
			reader := replay([][]byte{new(lcr.Chunk).Encode(), record})
			reader.topic = "shop.prod.trail"
			requireNamed(t, reader.Drain(t.Context(), 2, func(Record) {}), "offset 1 of topic shop.prod.trail")
		})
	}
}

func FuzzReader(f *testing.F) {
	for _, record := range damagedRecords(f) {
		first, second := halves(record)
		f.Add(first, second, record)
	}
	f.Fuzz(func(t *testing.T, first, second, third []byte) {
		if err := replay([][]byte{first, second, third}).Drain(t.Context(), 3, func(Record) {}); err != nil {
			requireNamed(t, err, "offset ", "topic ")
		}
	})
}

func TestCompressionBombs(t *testing.T) {
	const size, count = largestInflated / 2, 8
	topics := startBroker(t)("site")
	bomber, err := topics.address.Client(kgo.ProducerBatchCompression(kgo.ZstdCompression()), kgo.ProducerBatchMaxBytes(2*largestInflated))
	if err != nil {
		t.Fatal(err)
	}
	defer bomber.Close()
	drop := func(size int) {
		value := (&lcr.Chunk{Load: strings.Repeat("x", size)}).Encode()
		if err := bomber.ProduceSync(t.Context(), &kgo.Record{Topic: topics.trail.Name, Value: value}).FirstErr(); err != nil {
			t.Fatal(err)
		}
	}
	for range count {
		drop(size)
	}
	drop(largestInflated)

	reader, err := topics.ReadTrail(0)
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	for offset := range int64(count) {
		if record, err := reader.Next(t.Context()); err != nil || record.First != offset || len(reader.fetched)*size > largestInflated {
			t.Fatalf("offset %d: got %d and %v, with %d more records in memory", offset, record.First, err, len(reader.fetched))
		}
	}
	_, err = reader.Next(t.Context())
	requireNamed(t, err, "offset 8 of topic test.site.trail", "decompress")
}
