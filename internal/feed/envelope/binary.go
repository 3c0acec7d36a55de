package envelope

import (
	"bytes"
	"encoding/hex"
	"math"
	"math/bits"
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

func bitType(length int) *valueType {
	switch {
	case length < 1:
		return textType("")
	case length == 1:
		return booleanType('1', '0')
	}
	return bitsType(length, false)
}

// varyingBitType cannot tell how many zeros a value starts with.
func varyingBitType(longest int) *valueType {
	if longest < 1 {
		longest = math.MaxInt32
	}
	return bitsType(longest, true).withTextKey()
}

// bitsType has the last bit of the text in the lowest bit of the first byte.
func bitsType(declared int, varying bool) *valueType {
	return &valueType{
		schema: schema{wire: wireBytes, name: debezium + "data.Bits", parameters: map[string]string{"length": strconv.Itoa(declared)}},
		parse: func(text []byte, s *scratch) (datum, fit) {
			if len(bytes.Trim(text, "01")) > 0 {
				return datum{}, notAtAll
			}
			s.bytes = s.bytes[:0]
			for i := range text {
				if i%8 == 0 {
					s.bytes = append(s.bytes, 0)
				}
				s.bytes[i/8] |= (text[len(text)-1-i] - '0') << (i % 8)
			}
			if varying && len(text) > 1 && text[0] == '0' {
				return datum{bytes: s.bytes}, nearly
			}
			return datum{bytes: s.bytes}, exactly
		},
		print: func(dst []byte, d datum) []byte {
			length := min(declared, 8*len(d.bytes))
			if last := len(d.bytes) - 1; varying && last >= 0 {
				length = 8*last + max(bits.Len8(d.bytes[last]), 1)
			}
			for i := length - 1; i >= 0; i-- {
				dst = append(dst, '0'+d.bytes[i/8]>>(i%8)&1)
			}
			return dst
		},
	}
}
