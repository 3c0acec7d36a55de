package envelope

import (
	"math"
	"math/big"
	"strconv"
	"unsafe"
)

// borrow reads text as a string, for a call that does not keep it.
func borrow(text []byte) string { return unsafe.String(unsafe.SliceData(text), len(text)) }

func integerType(w wire, bits int) *valueType {
	return &valueType{
		schema: schema{wire: w},
		parse: func(text []byte, _ *scratch) (datum, fit) {
			n, err := strconv.ParseInt(borrow(text), 10, bits)
			if err != nil {
				return datum{}, notAtAll
			}
			return datum{number: n}, exactly
		},
		print: func(dst []byte, d datum) []byte { return strconv.AppendInt(dst, d.number, 10) },
	}
}

func floatType(w wire, bits int) *valueType {
	t := &valueType{
		schema: schema{wire: w},
		parse: func(text []byte, _ *scratch) (datum, fit) {
			f, err := strconv.ParseFloat(borrow(text), bits)
			if err != nil {
				return datum{}, notAtAll
			}
			return datum{float: f}, exactly
		},
		print: func(dst []byte, d datum) []byte { return appendFloat(dst, d.float, bits) },
	}
	return t.withTextKey()
}

// appendFloat prints as PostgreSQL does.
func appendFloat(dst []byte, f float64, bits int) []byte {
	fixedBelow, wholeFrom := 1e15, float64(1<<53)
	if bits == 32 {
		fixedBelow, wholeFrom = 1e6, 1<<24
	}
	size := math.Abs(f)
	switch {
	case math.IsInf(f, 1):
		return append(dst, "Infinity"...)
	case math.IsInf(f, -1):
		return append(dst, "-Infinity"...)
	case size == 0 || size >= rounded(1e-4, bits) && size < fixedBelow:
		return strconv.AppendFloat(dst, f, 'f', -1, bits)
	}
	text := strconv.FormatFloat(f, 'e', -1, bits)
	// Go's shortest digits may lie halfway to the next float. PostgreSQL's never do.
	for digits := 0; size >= wholeFrom && !isNearestTo(text, f, bits); digits++ {
		text = strconv.FormatFloat(f, 'e', digits, bits)
	}
	return append(dst, text...)
}

func rounded(f float64, bits int) float64 {
	if bits == 32 {
		return float64(float32(f))
	}
	return f
}

// isNearestTo reports whether f alone is the nearest float to a whole number.
func isNearestTo(number string, f float64, bits int) bool {
	for _, nudge := range []int64{-1, 1} {
		beside, _ := new(big.Rat).SetString(number)
		beside.Add(beside, big.NewRat(nudge, 4))
		nearest, _ := beside.Float64()
		if bits == 32 {
			short, _ := beside.Float32()
			nearest = float64(short)
		}
		if nearest != f {
			return false
		}
	}
	return true
}
