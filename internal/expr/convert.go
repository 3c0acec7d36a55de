package expr

import (
	"math"
	"math/big"
	"strconv"
)

func sameType(a, b Type) bool { return a.kind == b.kind && a.name == b.name }

// settled gives a literal that has met no other type the type text.
func (c *compiler) settled(a operand) operand {
	if a.kind == unknownKind {
		return c.convert(a, textType)
	}
	return a
}

// adopted gives a literal the type of the other operand.
func (c *compiler) adopted(a, b operand) (operand, operand) {
	if a.kind == unknownKind {
		b = c.settled(b)
		return c.convert(a, b.Type), b
	}
	if b.kind == unknownKind {
		b = c.convert(b, a.Type)
	}
	return a, b
}

// unify converts the operands, in place, to the type that one result needs for them all.
func (c *compiler) unify(what string, args []operand) Type {
	t := Type{kind: unknownKind}
	for _, arg := range args {
		switch a, b := t.kind, arg.kind; {
		case b == unknownKind || sameType(t, arg.Type):
		case a == unknownKind:
			t = arg.Type
		case a.isNumber() && b.isNumber() || a.isTime() && b.isTime():
			t = Type{kind: max(a, b)}
		case min(a, b) != textKind || max(a, b) != varcharKind:
			c.fail("%s cannot mix %s: cast them to one type", what, describe(args...))
		}
		t.collation = max(t.collation, arg.collation)
	}
	if t.kind == unknownKind {
		t = textType
	}
	for i := range args {
		args[i] = c.convert(args[i], t)
	}
	return t
}

func (c *compiler) cast(a operand, name string) operand {
	t := Named(name)
	if t.kind == opaqueKind || t.kind == charKind {
		return c.fail("a cast to %s is not supported: a literal in quotes takes the type of the column that it is compared with", name)
	}
	return c.convert(a, t)
}

func (c *compiler) convert(a operand, to Type) operand {
	if to.kind.isString() {
		to.collation = max(to.collation, a.collation)
	}
	switch {
	case sameType(a.Type, to):
		a.Type = to
		return a
	case a.kind == unknownKind && a.fixed().null:
		return constant(to, null)
	case a.kind == unknownKind && to.kind != opaqueKind:
		text := string(a.fixed().text)
		v, err := to.literal(text)
		switch {
		case err != nil && to.kind.isTime():
			return c.fail("%q is not a %s: write it as in 2024-12-31, 2024-12-31 23:59:59 or, with a zone, 2024-12-31 23:59:59+01", text, to)
		case err != nil:
			return c.fail("%q is not a value of type %s", text, to)
		}
		return constant(to, v)
	}
	if f := conversion(a.Type, to); f != nil {
		return c.unary(to, a, f)
	}
	return c.fail("%s cannot be used as %s in a rule", a.Type, to)
}

// conversion returns nil where PostgreSQL has none, or where its result rests on more than the value.
func conversion(source, target Type) func(value) (value, error) {
	switch from, to := source.kind, target.kind; {
	case to == textKind || to == varcharKind:
		return toText(source)
	case from.isInteger() && to.isInteger():
		return func(v value) (value, error) { return integer(v.whole, to) }
	case from.isInteger() && to == numericKind:
		return func(v value) (value, error) { return value{decimal: newDecimal(big.NewInt(v.whole), 0)}, nil }
	case from == numericKind && to.isInteger():
		return func(v value) (value, error) {
			if d := v.decimal.rounded(0); d.finite() && d.digits.IsInt64() {
				return integer(d.digits.Int64(), to)
			}
			return null, errRange
		}
	case from == float4Kind && to == float8Kind, from > dateKind && from.isTime() && to > dateKind && to.isTime():
		return func(v value) (value, error) { return v, nil }
	case from.isNumber() && !from.isFloat() && to.isFloat():
		return func(v value) (value, error) { return target.parse(source.format(v)) }
	case from.isTime() && to == dateKind:
		return func(v value) (value, error) { return value{whole: dayOf(v.whole)}, nil }
	case from == dateKind && to.isTime():
		return func(v value) (value, error) {
			if micros, ok := midnight(v.whole); ok {
				return value{whole: micros}, nil
			}
			return null, errRange
		}
	}
	return nil
}

func toText(source Type) func(value) (value, error) {
	switch k := source.kind; {
	case k == opaqueKind || k.isFloat(): // PostgreSQL's shortest digits are not always Go's.
		return nil
	case k == boolKind:
		return func(v value) (value, error) { return value{text: strconv.AppendBool(nil, v.is(true))}, nil }
	case k == charKind:
		return func(v value) (value, error) { return value{text: unpadded(v.text)}, nil }
	}
	return func(v value) (value, error) { return value{text: source.format(v)}, nil }
}

func integer(n int64, k kind) (value, error) {
	if most := int64(math.MaxInt64) >> (64 - k.bits()); n > most || n < -most-1 {
		return null, errRange
	}
	return value{whole: n}, nil
}
