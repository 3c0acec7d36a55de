package expr

import "math"

func (c *compiler) arithmetic(op byte, a, b operand) operand {
	if a.kind == dateKind || b.kind == dateKind {
		return c.dateArithmetic(op, a, b)
	}
	a, b = c.adopted(a, b)
	t := Type{kind: operatorKind(a.kind, b.kind)}
	if !a.kind.isNumber() || !b.kind.isNumber() || op == '%' && t.kind.isFloat() {
		return c.fail("%c is not supported on %s", op, describe(a, b))
	}
	return c.binary(t, c.convert(a, t), c.convert(b, t), func(x, y value) (v value, err error) {
		switch {
		case t.kind.isInteger():
			return integerArithmetic(op, x.whole, y.whole, t.kind)
		case t.kind.isFloat():
			return floatArithmetic(op, x.float, y.float, t.kind)
		}
		v.decimal, err = decimalArithmetic(op, x.decimal, y.decimal)
		return v, err
	})
}

func integerArithmetic(op byte, a, b int64, k kind) (value, error) {
	var n int64
	var wrapped bool
	switch {
	case op == '+':
		n = a + b
		wrapped = n > a != (b > 0)
	case op == '-':
		n = a - b
		wrapped = n < a != (b > 0)
	case op == '*':
		n = a * b
		wrapped = a != 0 && (n/a != b || a == -1 && b == math.MinInt64)
	case b == 0:
		return null, errDivision
	case op == '/':
		n, wrapped = a/b, a == math.MinInt64 && b == -1
	default:
		n = a % b
	}
	if wrapped {
		return null, errRange
	}
	return integer(n, k)
}

func calculate(op byte, a, b float64) float64 {
	switch op {
	case '+':
		return a + b
	case '-':
		return a - b
	case '*':
		return a * b
	case '/':
		return a / b
	}
	return math.Mod(a, b)
}

func floatArithmetic(op byte, a, b float64, k kind) (value, error) {
	if op == '/' && b == 0 && !math.IsNaN(a) {
		return null, errDivision
	}
	f := calculate(op, a, b)
	if k == float4Kind {
		f = float64(float32(f))
	}
	finite := !math.IsInf(a, 0) && !math.IsInf(b, 0)
	if underflow := f == 0 && a != 0 && b != 0 && (op == '*' || op == '/'); finite && (underflow || math.IsInf(f, 0)) {
		return null, errRange
	}
	return value{float: f}, nil
}

func (c *compiler) dateArithmetic(op byte, a, b operand) operand {
	if op == '+' && b.kind == dateKind {
		a, b = b, a
	}
	if op == '-' {
		a, b = c.adopted(a, b)
	}
	switch {
	case a.kind != dateKind:
	case op == '-' && b.kind == dateKind:
		return c.binary(int4Type, a, b, func(x, y value) (value, error) {
			if isInfinite(x.whole) || isInfinite(y.whole) {
				return null, errRange
			}
			return value{whole: x.whole - y.whole}, nil
		})
	case (op == '+' || op == '-') && (b.kind == int2Kind || b.kind == int4Kind):
		return c.binary(a.Type, a, b, func(x, y value) (value, error) {
			if isInfinite(x.whole) {
				return x, nil
			}
			v, err := integerArithmetic(op, x.whole, y.whole, int8Kind)
			if v.whole < firstDay || v.whole > lastDay {
				return null, errRange
			}
			return v, err
		})
	}
	return c.fail("%c is not supported on %s", op, describe(a, b))
}

// signed negates the numbers that flips accepts.
func (c *compiler) signed(a operand, flips func(negative bool) bool) operand {
	if !a.kind.isNumber() {
		return c.fail("expected a number, but found %s", a.Type)
	}
	return c.unary(a.Type, a, func(v value) (value, error) {
		switch negative := v.whole < 0 || math.Signbit(v.float) || v.decimal != nil && v.decimal.rough() < 0; {
		case !flips(negative):
			return v, nil
		case a.kind.isInteger():
			return integerArithmetic('-', 0, v.whole, a.kind)
		case a.kind.isFloat():
			return value{float: -v.float}, nil
		}
		return value{decimal: v.decimal.negated()}, nil
	})
}

func (c *compiler) round(args []operand) operand {
	const mostPlaces = 1000
	// PostgreSQL rounds an integer as a float, unless it is given places.
	if k := args[0].kind; k != numericKind && (len(args) == 1 || !k.isInteger()) {
		return c.fail("round is not supported on %s: it takes a numeric", args[0].Type)
	}
	places := constant(int4Type, value{})
	if len(args) > 1 {
		places = c.count(args[1])
	}
	t := Type{kind: numericKind}
	return c.binary(t, c.convert(args[0], t), places, func(x, y value) (value, error) {
		if y.whole < -mostPlaces || y.whole > mostPlaces {
			return null, errRange
		}
		return value{decimal: x.decimal.rounded(int(y.whole))}, nil
	})
}

func (c *compiler) count(a operand) operand {
	if a.kind != int2Kind && a.kind != int4Kind && a.kind != unknownKind {
		return c.fail("expected an integer, but found %s", a.Type)
	}
	return c.convert(a, int4Type)
}
