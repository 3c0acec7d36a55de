package envelope

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"math"

	"github.com/millrace-db/millrace/internal/lcr"
)

const (
	// Confluent's wire format starts with this byte and the schema's id.
	magicByte  = 0
	headerSize = 5

	// The branches of an optional value.
	avroNull    = 0
	avroPresent = 2

	blockOfOne  = 2
	endOfBlocks = 0
)

// Each item of an array or a map is a block of its own, so nothing has to be counted first.
var avroMarks = marks{null: "\x00", openRow: "\x02", openArray: "\x02", firstItem: "\x02", nextItem: "\x02", closeList: "\x00"}

type avroSyntax struct{}

func appendAvroBytes[T string | []byte](dst []byte, data T) []byte {
	return append(binary.AppendVarint(dst, int64(len(data))), data...)
}

func (avroSyntax) scalar(dst []byte, w wire, d datum, optional bool) ([]byte, bool) {
	if optional {
		dst = append(dst, avroPresent)
	}
	switch w {
	case wireBoolean:
		return append(dst, byte(d.number)), true
	case wireFloat32:
		return binary.LittleEndian.AppendUint32(dst, math.Float32bits(float32(d.float))), true
	case wireFloat64:
		return binary.LittleEndian.AppendUint64(dst, math.Float64bits(d.float)), true
	case wireString, wireBytes:
		return appendAvroBytes(dst, d.bytes), true
	}
	return binary.AppendVarint(dst, d.number), true
}

func (avroSyntax) label(dst []byte, _ bool, _ string) []byte { return dst }

func (avroSyntax) exact(dst []byte, _ bool, side, field string, text []byte) []byte {
	dst = binary.AppendVarint(append(dst, blockOfOne), int64(len(side)+len(field)))
	return appendAvroBytes(append(append(dst, side...), field...), text)
}

func (avroSyntax) finish(dst []byte, from *constants, event *Event, exact []byte) []byte {
	return append(append(from.appendAvro(dst, event), exact...), endOfBlocks)
}

// columnsOf reads back what Codec.ValueSchema wrote.
func columnsOf(valueSchema string) ([]column, error) {
	var envelope struct {
		Decimals Decimals `json:"millrace.decimals"`
		Fields   []struct{ Type json.RawMessage }
	}
	var row struct {
		Fields []struct {
			Name   string
			Column string `json:"millrace.column"`
			Type   string `json:"millrace.type"`
		}
	}
	if json.Unmarshal([]byte(valueSchema), &envelope) != nil || envelope.Decimals == "" || len(envelope.Fields) == 0 ||
		json.Unmarshal(envelope.Fields[0].Type, &[]any{nil, &row}) != nil {
		return nil, errors.New("its schema is not a feed's")
	}
	columns := make([]column, len(row.Fields))
	for i, field := range row.Fields {
		columns[i] = column{field: field.Name, source: lcr.Column{Name: field.Name}}
		if field.Column != "" {
			columns[i].source.Name = field.Column
		}
		columns[i].valueType, _ = typeOf(field.Type, nil, envelope.Decimals)
	}
	return columns, nil
}

// readAvro reads a value's body, whose rows have those columns.
func readAvro(body []byte, columns []column) (*record, error) {
	s, r := avroScanner{rest: body}, &record{columns: columns}
	r.before = s.row(columns)
	r.rawAfter = s.rest
	r.after = s.row(columns)
	r.rawAfter = r.rawAfter[:len(r.rawAfter)-len(s.rest)]
	r.version, r.event = s.metadata()
	for s.present() {
		if r.exact == nil {
			r.exact = map[string]string{}
		}
		name := string(s.bytes())
		r.exact[name] = string(s.bytes())
	}
	if s.damaged || len(s.rest) > 0 {
		return nil, errDamaged
	}
	return r, nil
}

// avroScanner reads what avroSyntax writes. After the first fault it yields zeros.
type avroScanner struct {
	rest    []byte
	damaged bool
}

func (s *avroScanner) take(n int64) []byte {
	if n < 0 || n > int64(len(s.rest)) {
		s.rest, s.damaged = nil, true
		return make([]byte, 8)
	}
	taken := s.rest[:n:n]
	s.rest = s.rest[n:]
	return taken
}

func (s *avroScanner) long() int64 {
	n, size := binary.Varint(s.rest)
	if size <= 0 {
		size = -1
	}
	s.take(int64(size))
	return n
}

func (s *avroScanner) bytes() []byte { return s.take(s.long()) }

// present reads the branch of an optional value, or the length of a block.
func (s *avroScanner) present() bool { return s.take(1)[0] != avroNull }

func (s *avroScanner) row(columns []column) [][]byte {
	if !s.present() {
		return nil
	}
	texts := make([][]byte, len(columns))
	for i, col := range columns {
		texts[i] = s.text(col.valueType)
	}
	return texts
}

// text reads an optional value, and returns nil for null.
func (s *avroScanner) text(t *valueType) []byte {
	if !s.present() {
		return nil
	}
	var d datum
	switch t.wire {
	case wireArray:
		var items [][]byte
		for s.present() {
			items = append(items, s.text(t.element))
		}
		return printArray(items)
	case wireStruct:
		s.fields(t.fields, func(_ string, sofar datum) { d = sofar })
	default:
		s.scalar(t.wire, &d)
	}
	return t.print([]byte{}, d)
}

// fields reads a series of scalars into one datum, and shows that after each that is not null.
func (s *avroScanner) fields(members []member, each func(name string, sofar datum)) {
	var d datum
	for i := range members {
		if m := &members[i]; !m.optional || s.present() {
			s.scalar(m.wire, &d)
			each(m.name, d)
		}
	}
}

func (s *avroScanner) scalar(w wire, d *datum) {
	switch w {
	case wireBoolean:
		d.number = int64(s.take(1)[0])
	case wireFloat32:
		d.float = float64(math.Float32frombits(binary.LittleEndian.Uint32(s.take(4))))
	case wireFloat64:
		d.float = math.Float64frombits(binary.LittleEndian.Uint64(s.take(8)))
	case wireString, wireBytes:
		d.bytes = s.bytes()
	default:
		d.number = s.long()
	}
}
