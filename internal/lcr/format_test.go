package lcr

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
)

type sample struct {
	record  any
	encoded []byte
}

func (g generator) directSamples() []sample {
	batch, encoded := g.batch()
	chunk, fragment := random[Chunk](g), g.fragment()
	return []sample{{batch, encoded}, {chunk, chunk.Encode()}, {fragment, fragment.Encode()}}
}

func (g generator) controlSamples(t testing.TB) (samples []sample) {
	byName := func(a, b reflect.Type) int { return strings.Compare(a.Name(), b.Name()) }
	for _, kind := range slices.SortedFunc(maps.Keys(controlFormats), byName) {
		record := g.record(kind)
		encoded, err := Encode(record)
		if err != nil {
			t.Fatalf("%v: %+v", err, record)
		}
		samples = append(samples, sample{record, encoded})
	}
	return samples
}

// requireSame compares printed forms, in which nil and empty slices are alike.
func requireSame(t *testing.T, what string, got, want any, err error) {
	t.Helper()
	if err != nil || fmt.Sprintf("%+v", got) != fmt.Sprintf("%+v", want) {
		t.Fatalf("%s: error %v\n got %+v\nwant %+v", what, err, got, want)
	}
}

func TestDirectCodecAgreesWithGoavro(t *testing.T) {
	var decoder Decoder
	for seed := range uint64(500) {
		for _, s := range newGenerator(seed).directSamples() {
			what := fmt.Sprintf("seed %d, %T", seed, s.record)
			format, want := native(s.record)
			read, rest, err := format.codec.NativeFromSingle(s.encoded)
			requireSame(t, what+", read by goavro", []any{read, len(rest)}, []any{want, 0}, err)

			written, err := format.codec.SingleFromNative(nil, want)
			if err != nil {
				t.Fatalf("%s: %v", what, err)
			}
			for writer, encoded := range map[string][]byte{"goavro": written, "Millrace": s.encoded} {
				decoded, err := decoder.Decode(encoded)
				if err != nil {
					t.Fatalf("%s, written by %s: %v", what, writer, err)
				}
				_, got := native(decoded)
				requireSame(t, what+", written by "+writer, got, want, nil)
			}
		}
	}
}

func TestControlRecordsRoundTrip(t *testing.T) {
	for seed := range uint64(100) {
		for _, s := range newGenerator(seed).controlSamples(t) {
			got, err := new(Decoder).Decode(s.encoded)
			requireSame(t, fmt.Sprintf("seed %d, %T", seed, s.record), got, s.record, err)
		}
	}
}

func TestRelistCarriesItsListing(t *testing.T) {
	want := *random[Listing](newGenerator(0))
	change, errEncode := NewRelist(want)
	got, err := change.Listing()
	requireSame(t, "listing", got, want, errors.Join(errEncode, err))
}

func TestDamagedRecordsAreErrors(t *testing.T) {
	var decoder Decoder
	for seed := range uint64(30) {
		g := newGenerator(seed)
		for _, s := range append(g.directSamples(), g.controlSamples(t)...) {
			for range 20 {
				for _, damaged := range [][]byte{s.encoded[:g.IntN(len(s.encoded))], append(slices.Clip(s.encoded), 0)} {
					if _, err := decoder.Decode(damaged); err == nil {
						t.Fatalf("seed %d: a %T of %d bytes was read from %d", seed, s.record, len(s.encoded), len(damaged))
					}
				}
			}
		}
	}
}

// Avro has no checksum, so altered bytes may still be a record. Whatever is accepted must be safe to use.
func TestAlteredRecordsNeverPanic(t *testing.T) {
	var decoder Decoder
	for seed := range uint64(40) {
		g := newGenerator(seed)
		for _, s := range append(g.directSamples(), g.controlSamples(t)...) {
			tries := 10
			if _, isBatch := s.record.(*Batch); isBatch {
				tries = 500
			}
			for range tries {
				altered := slices.Clone(s.encoded)
				for range 1 + g.IntN(3) {
					altered[g.IntN(len(altered))] = []byte{0, 1, 2, 4, 0x80, 0xFF, byte(g.Uint32())}[g.IntN(7)]
				}
				record, err := decoder.Decode(altered)
				if batch, ok := record.(*Batch); ok && err == nil {
					use(t, batch)
				}
			}
		}
	}
}

func use(t *testing.T, batch *Batch) {
	for _, transaction := range batch.Transactions {
		for _, change := range transaction.Changes {
			if before, after := change.widths(); len(nativeRow(change.Old)) != before || len(nativeRow(change.New)) != after {
				t.Fatalf("accepted a malformed %s: %+v", change.Op, change)
			}
			if change.Op == Relist {
				_, _ = change.Listing()
			}
		}
	}
}
