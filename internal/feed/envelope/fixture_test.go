package envelope

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	"github.com/linkedin/goavro/v2"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/offsets"
)

var formats = []Format{Avro, JSON, ConnectJSON}

// null stands for NULL among texts.
const null = "\x00"

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// tableOf takes names and types in turn. The first column is the key.
func tableOf(namesAndTypes ...string) *lcr.Table {
	table := &lcr.Table{Name: lcr.Name{Schema: "public", Table: "things"}, Key: namesAndTypes[:1], Needs: []lcr.Object{
		{Kind: lcr.ObjectEnum, Schema: "public", Name: "mood", Labels: []string{"sad", "so so"}},
		{Kind: lcr.ObjectDomain, Schema: "public", Name: "price", Base: "numeric(6,2)"},
		{Kind: lcr.ObjectDomain, Schema: "public", Name: "pair", Base: "integer[]"},
	}}
	for i := 0; i < len(namesAndTypes); i += 2 {
		table.Columns = append(table.Columns, lcr.Column{Name: namesAndTypes[i], Type: namesAndTypes[i+1], Number: int32(i/2 + 1)})
	}
	return table
}

func rowOf(texts ...string) (row lcr.Row) {
	for _, text := range texts {
		if text == null {
			row = row.AppendKind(lcr.Null)
		} else {
			row = row.AppendText([]byte(text))
		}
	}
	return row
}

func eventOf(op Op, before, after lcr.Row) *Event {
	return &Event{
		Op: op, Before: before, After: after, XID: 731, Time: 1_700_000_000_123_456, Now: 1_700_000_001_000_001,
		Position: offsets.Position{Commit: offsets.LSN{Low: 23_803_720}, Place: 3},
	}
}

// history is a topic's schemas, by id.
type history []string

func (h *history) idOf(schema string) int {
	if !slices.Contains(*h, schema) {
		*h = append(*h, schema)
	}
	return slices.Index(*h, schema)
}

// edition writes the records of one version of a table.
type edition struct {
	t testing.TB
	*Encoder
	*Decoder
	keyOracle, valueOracle *goavro.Codec
}

func (h *history) add(t testing.TB, table *lcr.Table, options Options) *edition {
	t.Helper()
	options.Prefix, options.Database = "shop", "prod"
	codec, err := New(table, options)
	must(t, err)
	v := &edition{t: t, Encoder: codec.Encoder(h.idOf(codec.KeySchema()), h.idOf(codec.ValueSchema()))}
	v.Decoder = codec.Decoder(func(id int) (string, error) {
		if id >= len(*h) {
			return "", fmt.Errorf("no schema %d", id)
		}
		return (*h)[id], nil
	})
	if codec.options.Format == Avro {
		v.keyOracle, err = goavro.NewCodec(codec.KeySchema())
		must(t, err)
		v.valueOracle, err = goavro.NewCodec(codec.ValueSchema())
		must(t, err)
	}
	return v
}

func editionOf(t testing.TB, table *lcr.Table, format Format) *edition {
	t.Helper()
	return new(history).add(t, table, Options{Format: format})
}

func (v *edition) encode(event *Event) []byte {
	v.t.Helper()
	value, err := v.AppendValue(nil, event)
	must(v.t, err)
	return value
}

func (v *edition) encodeKey(row lcr.Row) []byte {
	v.t.Helper()
	key, err := v.AppendKey(nil, row)
	must(v.t, err)
	v.parse(v.keyOracle, key)
	return key
}

// parse reads a record with goavro or encoding/json.
func (v *edition) parse(oracle *goavro.Codec, record []byte) (parsed object) {
	v.t.Helper()
	if oracle == nil {
		must(v.t, json.Unmarshal(record, &parsed))
		if payload, wrapped := parsed["payload"].(object); wrapped {
			return payload
		}
		return parsed
	}
	native, rest, err := oracle.NativeFromBinary(record[headerSize:])
	if err != nil || len(rest) > 0 || record[0] != 0 || binary.BigEndian.Uint32(record[1:]) > 100 {
		v.t.Fatalf("goavro leaves %d bytes of %q: %v", len(rest), record, err)
	}
	return native.(object)
}

// unwrap returns the value in one of goavro's unions.
func unwrap(union any) any {
	branches, _ := union.(object)
	for _, value := range branches {
		return value
	}
	return nil
}

func (v *edition) requireEvent(value []byte, want *Event) {
	v.t.Helper()
	got, err := v.Decode(value)
	must(v.t, err)
	describe := func(e *Event) string {
		return fmt.Sprintf("%c %q to %q at %v, %d %d %d", e.Op, e.Before, e.After, e.Position, e.XID, e.Time, e.Now)
	}
	if describe(&got) != describe(want) {
		v.t.Fatalf("%s:\ngot  %s\nwant %s", v.options.Format, describe(&got), describe(want))
	}
}
