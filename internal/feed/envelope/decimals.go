package envelope

import (
	"bytes"
	"encoding/binary"
	"math/big"
	"math/bits"
	"slices"
	"strconv"
	"strings"
)

const (
	// widestDecimal is the most digits that Spark, Flink and DuckDB hold.
	widestDecimal = 38
	// largestScale is PostgreSQL's.
	largestScale = 16383

	moneyPrecision, moneyScale = 19, 2
)

// numericType is that of numeric(precision, scale), or of a bare numeric if precision is negative.
func numericType(precision, scale int, decimals Decimals) *valueType {
	// Avro's scale lies between 0 and the precision; PostgreSQL's need not.
	digits := max(precision-min(scale, 0), scale)
	switch {
	case decimals == AsString || digits > widestDecimal:
		return textType("")
	case precision < 0:
		return scaledType()
	}
	return decimalType(digits, max(scale, 0))
}

func decimalType(precision, scale int) *valueType {
	t := &valueType{
		schema: schema{
			wire: wireBytes, name: "org.apache.kafka.connect.data.Decimal",
			parameters: map[string]string{"scale": strconv.Itoa(scale), "connect.decimal.precision": strconv.Itoa(precision)},
			avro:       object{"logicalType": "decimal", "precision": precision, "scale": scale},
		},
		parse: func(text []byte, s *scratch) (datum, fit) {
			found, digits := s.unscale(text)
			if found < 0 || found == scale && digits > precision {
				return datum{}, notAtAll
			}
			if found != scale {
				return s.rescale(found, scale, precision)
			}
			return datum{bytes: s.bytes}, exactly
		},
		print: func(dst []byte, d datum) []byte { return appendDecimal(dst, d.bytes, scale) },
	}
	// In a key, NaN is the first number that is too large for the column.
	var tooLarge scratch
	tooLarge.unscale([]byte("1" + strings.Repeat("0", precision)))
	t.inKey = &valueType{schema: t.schema, parse: func(text []byte, s *scratch) (datum, fit) {
		if string(text) == "NaN" {
			return datum{bytes: tooLarge.bytes}, exactly
		}
		return t.parse(text, s)
	}}
	return t
}

// rescale rounds the number in s.bytes as PostgreSQL would. Only what a rule makes has another scale than its column.
func (s *scratch) rescale(from, to, precision int) (datum, fit) {
	number, _ := new(big.Rat).SetString(string(appendDecimal(nil, s.bytes, from)))
	if _, digits := s.unscale([]byte(number.FloatString(to))); digits > precision {
		return datum{}, notAtAll
	}
	return datum{bytes: s.bytes}, nearly
}

// scaledType carries its scale in each value.
func scaledType() *valueType {
	t := &valueType{
		schema: schema{wire: wireStruct, name: debezium + "data.VariableScaleDecimal", fields: []member{
			{name: "scale", schema: schema{wire: wireInt32}},
			{name: "value", schema: schema{wire: wireBytes}},
		}},
		part: func(d datum, _ int) (datum, bool) { return d, true },
		parse: func(text []byte, s *scratch) (datum, fit) {
			scale, _ := s.unscale(text)
			if scale < 0 {
				return datum{}, notAtAll
			}
			return datum{number: int64(scale), bytes: s.bytes}, exactly
		},
		print: func(dst []byte, d datum) []byte {
			return appendDecimal(dst, d.bytes, int(min(max(d.number, 0), largestScale)))
		},
	}
	return t.withTextKey()
}

// moneyType reads the notation of the C locale, -$1,234.56.
func moneyType(decimals Decimals) *valueType {
	plain := textType("")
	if decimals == Precise {
		plain = decimalType(moneyPrecision, moneyScale)
		delete(plain.parameters, "connect.decimal.precision")
	}
	return &valueType{
		schema: plain.schema,
		parse: func(text []byte, s *scratch) (datum, fit) {
			s.bytes = s.bytes[:0]
			for _, c := range text {
				if c != '$' && c != ',' {
					s.bytes = append(s.bytes, c)
				}
			}
			return plain.parse(s.bytes, s)
		},
		print: func(dst []byte, d datum) []byte {
			number, negative := bytes.CutPrefix(plain.print(nil, d), []byte("-"))
			if negative {
				dst = append(dst, '-')
			}
			for at := bytes.IndexByte(number, '.') - 3; at > 0; at -= 3 {
				number = slices.Insert(number, at, ',')
			}
			return append(append(dst, '$'), number...)
		},
	}
}

// unscale leaves the digits of text in s.bytes, as the shortest big-endian two's complement. It returns how many
// follow the point, or -1 if text is no plain number, and how many are significant. text may be s.bytes itself.
func (s *scratch) unscale(text []byte) (scale, digits int) {
	text, negative := bytes.CutPrefix(text, []byte("-"))
	point := bytes.IndexByte(text, '.')
	if len(text) == 0 {
		return -1, 0
	}
	s.limbs = s.limbs[:0]
	group, weight := uint64(0), uint64(1)
	for i, c := range text {
		if i == point {
			scale = len(text) - 1 - i
			continue
		}
		if c -= '0'; c > 9 {
			return -1, 0
		}
		if digits > 0 || c != 0 {
			digits++
		}
		if group, weight = group*10+uint64(c), weight*10; weight == 1e19 {
			s.shiftIn(group, weight)
			group, weight = 0, 1
		}
	}
	s.shiftIn(group, weight)

	s.bytes = append(s.bytes[:0], 0)
	out := s.bytes
	for i := len(s.limbs) - 1; i >= 0; i-- {
		out = binary.BigEndian.AppendUint64(out, s.limbs[i])
	}
	if negative {
		negate(out)
	}
	spare := 0
	for spare+1 < len(out) && int8(out[spare]) == int8(out[spare+1])>>7 {
		spare++
	}
	s.bytes = out[:copy(out, out[spare:])]
	return scale, digits
}

// shiftIn multiplies the limbs, lowest first, by weight and adds group.
func (s *scratch) shiftIn(group, weight uint64) {
	for i, limb := range s.limbs {
		high, low := bits.Mul64(limb, weight)
		sum, carry := bits.Add64(low, group, 0)
		s.limbs[i], group = sum, high+carry
	}
	if group != 0 {
		s.limbs = append(s.limbs, group)
	}
}

func negate(number []byte) {
	carry := true
	for i := len(number) - 1; i >= 0; i-- {
		if number[i] = ^number[i]; carry {
			number[i]++
			carry = number[i] == 0
		}
	}
}

func appendDecimal(dst, unscaled []byte, scale int) []byte {
	if len(unscaled) > 0 && int8(unscaled[0]) < 0 {
		dst, unscaled = append(dst, '-'), slices.Clone(unscaled)
		negate(unscaled)
	}
	digits := new(big.Int).SetBytes(unscaled).String()
	if scale == 0 {
		return append(dst, digits...)
	}
	digits = strings.Repeat("0", max(scale+1-len(digits), 0)) + digits
	point := len(digits) - scale
	return append(append(append(dst, digits[:point]...), '.'), digits[point:]...)
}
