package trail

import (
	"math/rand/v2"
	"testing"

	"github.com/millrace-db/millrace/internal/lcr"
)

func TestLargeRecordsComeBackWhole(t *testing.T) {
	topics := startBroker(t)("site")
	reader, err := topics.ReadTrail(0)
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	data := make([]byte, 3*largestRecord)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // Random bytes do not compress.
	framing := len((&lcr.Chunk{Load: string(data[:largestRecord])}).Encode()) - largestRecord

	for _, c := range []struct{ size, records int }{{largestRecord - framing, 1}, {largestRecord - framing + 1, 2}, {len(data), 4}} {
		appendAll(t, topics, (&lcr.Chunk{Load: string(data[:c.size])}).Encode())
		record, err := reader.Next(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		if record.Value.(*lcr.Chunk).Load != string(data[:c.size]) || record.Next-record.First != int64(c.records) {
			t.Errorf("%d bytes came back as %d, from offsets [%d, %d)", c.size, record.Size, record.First, record.Next)
		}
	}
}

func TestKilledWritersLeaveBoundedFragments(t *testing.T) {
	var a assembler
	for writer := range int64(100) {
		a.add(&lcr.Fragment{Writer: writer, Count: 2, Data: []byte("a")}, writer)
	}
	if len(a.partials) > mostPartials {
		t.Errorf("%d unfinished records are kept", len(a.partials))
	}
	if whole, first := a.add(&lcr.Fragment{Writer: 99, Index: 1, Count: 2, Data: []byte("b")}, 100); string(whole) != "ab" || first != 99 {
		t.Errorf("got %q from offset %d", whole, first)
	}
}
