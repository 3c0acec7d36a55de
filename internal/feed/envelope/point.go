package envelope

import (
	"bytes"
	"encoding/binary"
	"math"
	"strconv"
)

// A point in well-known binary is this header, for little-endian and for its kind, and two doubles.
const (
	wkbHeader = "\x01\x01\x00\x00\x00"
	wkbSize   = len(wkbHeader) + 16
)

func pointType() *valueType {
	coordinate := func(wkb []byte, axis int) float64 {
		return math.Float64frombits(binary.LittleEndian.Uint64(wkb[len(wkbHeader)+8*axis:]))
	}
	t := &valueType{
		schema: schema{wire: wireStruct, name: debezium + "data.geometry.Point", fields: []member{
			{name: "x", schema: schema{wire: wireFloat64}},
			{name: "y", schema: schema{wire: wireFloat64}},
			{name: "wkb", schema: schema{wire: wireBytes, optional: true}},
			{name: "srid", schema: schema{wire: wireInt32, optional: true}},
		}},
		part: func(d datum, field int) (datum, bool) {
			const wkb = 2
			if field < wkb {
				d.float = coordinate(d.bytes, field)
			}
			return d, field <= wkb
		},
		parse: func(text []byte, s *scratch) (datum, fit) {
			x, y, _ := bytes.Cut(bytes.Trim(text, "()"), []byte(","))
			s.bytes = append(s.bytes[:0], wkbHeader...)
			for _, number := range [][]byte{x, y} {
				f, err := strconv.ParseFloat(borrow(number), 64)
				if err != nil {
					return datum{}, notAtAll
				}
				s.bytes = binary.LittleEndian.AppendUint64(s.bytes, math.Float64bits(f))
			}
			return datum{bytes: s.bytes}, exactly
		},
		print: func(dst []byte, d datum) []byte {
			if len(d.bytes) != wkbSize {
				return dst
			}
			dst = append(appendFloat(append(dst, '('), coordinate(d.bytes, 0), 64), ',')
			return append(appendFloat(dst, coordinate(d.bytes, 1), 64), ')')
		},
	}
	return t.withTextKey()
}
