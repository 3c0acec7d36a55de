package lcr

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"sync"

	"github.com/linkedin/goavro/v2"

	"github.com/millrace-db/millrace/schemas"
)

// format is one record type. Its header, Avro's single-object marker and the
// schema's fingerprint, is the version of everything stored in Kafka.
type format struct {
	codec   *goavro.Codec
	header  []byte
	outline func() outline
}

func formatOf(record string) func() format {
	return sync.OnceValue(func() format {
		var codec *goavro.Codec
		schema, err := schemas.Resolve(record)
		if err == nil {
			codec, err = goavro.NewCodec(schema)
		}
		if err != nil {
			panic(err) // The schemas are compiled in, and a test parses each.
		}
		return format{codec, binary.LittleEndian.AppendUint64([]byte{0xC3, 0x01}, codec.Rabin), sync.OnceValue(func() outline { return outlineOf(schema) })}
	})
}

var batchFormat, chunkFormat, fragmentFormat = formatOf("Batch"), formatOf("Chunk"), formatOf("Fragment")

// controlFormats are the records that are rare enough to go through goavro, by way of their JSON.
var controlFormats = func() map[reflect.Type]func() format {
	formats := map[reflect.Type]func() format{}
	for _, record := range []any{Layout{}, Listing{}, Sequence{}, Revision{}, Inventory{}, Begin{}, End{}, Done{}, Request{}} {
		formats[reflect.TypeOf(record)] = formatOf(reflect.TypeOf(record).Name())
	}
	return formats
}()

func controlFormat(record any) format { return controlFormats[reflect.TypeOf(record).Elem()]() }

var errForeign = errors.New("it is not a record of this version of Millrace")

// Encode returns a pointer to one of controlFormats' records in Avro's single-object encoding.
func Encode(record any) ([]byte, error) {
	codec := controlFormat(record).codec
	text, err := json.Marshal(record)
	if err != nil {
		return nil, err
	}
	native, _, err := codec.NativeFromTextual(text)
	if err != nil {
		return nil, fmt.Errorf("encode %T: %w", record, err)
	}
	return codec.SingleFromNative(nil, native)
}

func decodeInto(encoded []byte, record any) error {
	format := controlFormat(record)
	body, ok := bytes.CutPrefix(encoded, format.header)
	if !ok {
		return errForeign
	}
	s := &scanner{rest: body}
	if format.outline()(s, 0); s.finish() != nil {
		return errDamaged
	}
	native, _, err := format.codec.NativeFromBinary(body)
	if err != nil {
		return errDamaged
	}
	text, err := json.Marshal(native)
	if err != nil || json.Unmarshal(text, record) != nil {
		return errDamaged
	}
	return nil
}

// Decode returns a *Batch, *Chunk or *Fragment, which share encoded's memory, or anything that Encode takes.
func (d *Decoder) Decode(encoded []byte) (any, error) {
	if body, ok := bytes.CutPrefix(encoded, batchFormat().header); ok {
		s := &scanner{rest: body}
		return d.batch(s), s.finish()
	}
	if body, ok := bytes.CutPrefix(encoded, chunkFormat().header); ok {
		s := &scanner{rest: body}
		return s.chunk(), s.finish()
	}
	if body, ok := bytes.CutPrefix(encoded, fragmentFormat().header); ok {
		s := &scanner{rest: body}
		return s.fragment(), s.finish()
	}
	for kind, format := range controlFormats {
		if bytes.HasPrefix(encoded, format().header) {
			record := reflect.New(kind).Interface()
			return record, decodeInto(encoded, record)
		}
	}
	return nil, errForeign
}
