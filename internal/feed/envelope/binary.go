package envelope

import (
	"bytes"
	"encoding/hex"
	"strconv"
)

func booleanType(yes, no byte) *valueType {
	letters := [2]byte{no, yes}
	return &valueType{
		schema: schema{wire: wireBoolean},
		parse: func(text []byte, _ *scratch) (datum, fit) {
			switch value, err := strconv.ParseBool(borrow(text)); {
			case err != nil:
				return datum{}, notAtAll
			case value:
				return datum{number: 1}, exactly
			}
			return datum{}, exactly
		},
		print: func(dst []byte, d datum) []byte { return append(dst, letters[d.number&1]) },
	}
}

func byteaType() *valueType {
	const prefix = `\x`
	return &valueType{
		schema: schema{wire: wireBytes},
		parse: func(text []byte, s *scratch) (datum, fit) {
			digits, isHex := bytes.CutPrefix(text, []byte(prefix))
			var err error
			if s.bytes, err = hex.AppendDecode(s.bytes[:0], digits); err != nil || !isHex {
				return datum{}, notAtAll
			}
			return datum{bytes: s.bytes}, exactly
		},
		print: func(dst []byte, d datum) []byte { return hex.AppendEncode(append(dst, prefix...), d.bytes) },
	}
}

// bitType has the last bit of the text in the lowest bit of the first byte.
func bitType(length int) *valueType {
	switch {
	case length < 1:
		return textType("")
	case length == 1:
		return booleanType('1', '0')
	}
	return &valueType{
		schema: schema{wire: wireBytes, name: debezium + "data.Bits", parameters: map[string]string{"length": strconv.Itoa(length)}},
		parse: func(text []byte, s *scratch) (datum, fit) {
			if len(text) != length || len(bytes.Trim(text, "01")) > 0 {
				return datum{}, notAtAll
			}
			s.bytes = s.bytes[:0]
			for i := range length {
				if i%8 == 0 {
					s.bytes = append(s.bytes, 0)
				}
				s.bytes[i/8] |= (text[length-1-i] - '0') << (i % 8)
			}
			return datum{bytes: s.bytes}, exactly
		},
		print: func(dst []byte, d datum) []byte {
			for i := min(length, 8*len(d.bytes)) - 1; i >= 0; i-- {
				dst = append(dst, '0'+d.bytes[i/8]>>(i%8)&1)
			}
			return dst
		},
	}
}
