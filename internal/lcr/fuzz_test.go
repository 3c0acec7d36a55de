package lcr

import (
	"bytes"
	"runtime"
	"slices"
	"testing"
)

// requireModest fails if decoding allocates out of proportion to the record.
func requireModest(t *testing.T, encoded []byte) (record any, err error) {
	const overhead, perByte = 1 << 20, 2000
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	if record, err = new(Decoder).Decode(encoded); err == nil {
		err = Verify(record)
	}
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > uint64(overhead+perByte*len(encoded)) {
		t.Fatalf("a record of %d bytes took %d", len(encoded), allocated)
	}
	return record, err
}

func FuzzDecode(f *testing.F) {
	for seed := range uint64(4) {
		g := newGenerator(seed)
		for _, s := range append(g.directSamples(), g.controlSamples(f)...) {
			f.Add(s.encoded)
		}
	}
	f.Add([]byte(`{"someone": "else's"}`))
	f.Fuzz(func(t *testing.T, encoded []byte) {
		record, err := requireModest(t, encoded)
		if batch, ok := record.(*Batch); ok && err == nil {
			use(t, batch)
		}
	})
}

func TestClaimsAreNotAllocated(t *testing.T) {
	empty, err := Encode(&Revision{})
	requireSame(t, "encode", nil, nil, err)
	header := slices.Clip(controlFormat(&Revision{}).header)
	if _, err := requireModest(t, empty); err != nil {
		t.Fatal(err)
	}
	for _, body := range [][]byte{appendLong(nil, 1<<20), appendLong(appendLong(nil, -1<<20), 1), bytes.Repeat(appendLong(nil, 1<<16), 1<<16)} {
		if _, err := requireModest(t, append(header, body...)); err == nil {
			t.Errorf("accepted %.20x", body)
		}
	}
	var nested Table
	for range deepest + 1 {
		nested = Table{Ancestors: []Table{nested}}
	}
	encoded, _ := Encode(&Begin{Tables: []Table{nested}, Contents: []Content{{}}})
	if _, err := requireModest(t, encoded); err == nil {
		t.Error("accepted tables nested without end")
	}
}
