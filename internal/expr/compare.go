package expr

import (
	"errors"
	"slices"
)

var errNewLabel = errors.New("an enum's label is newer than the table's definition, so its order is unknown")

// outcomes says whether each comparison holds for less, equal and greater.
var outcomes = map[string][3]bool{
	"=": {false, true, false}, "<>": {true, false, true}, "<": {true, false, false},
	"<=": {true, true, false}, ">": {false, false, true}, ">=": {false, true, true},
}

// operatorKind is the type in which an operator takes two numbers.
func operatorKind(a, b kind) kind {
	if a != b && max(a, b).isFloat() {
		return float8Kind
	}
	return max(a, b)
}

// aligned converts two operands to the type in which they are compared.
func (c *compiler) aligned(a, b operand) (operand, operand) {
	if a.kind == opaqueKind || b.kind == opaqueKind {
		c.fail("cannot compare %s: a rule can only test such a column with IS NULL", describe(a, b))
	}
	a, b = c.adopted(a, b)
	t := a.Type
	switch x, y := a.kind, b.kind; {
	case sameType(a.Type, b.Type):
	case x.isNumber() && y.isNumber():
		t = Type{kind: operatorKind(x, y)}
	case x.isTime() && y.isTime():
		return c.instant(a), c.instant(b)
	case x.isString() && y.isString() && min(x, y) == textKind:
		t = textType
	default:
		c.fail("cannot compare %s: cast them to one type", describe(a, b))
	}
	t.collation = max(a.collation, b.collation)
	return c.convert(a, t), c.convert(b, t)
}

// instant makes any time comparable with a timestamp, even a date beyond their range.
func (c *compiler) instant(a operand) operand {
	if a.kind != dateKind {
		return a
	}
	return c.unary(Type{kind: timestampKind}, a, func(v value) (value, error) {
		v.whole, _ = midnight(v.whole)
		return v, nil
	})
}

func (c *compiler) comparison(op string, a, b operand) operand {
	a, b = c.aligned(a, b)
	holds := outcomes[op]
	orders := holds[0] != holds[2]
	if orders && a.kind.isString() && (a.collation != byteCollation || a.kind == citextKind) {
		return c.fail(`the order of text depends on the source's collation, which a rule cannot follow: ` +
			`use =, IN or LIKE, or order by bytes with COLLATE "C"`)
	}
	t := a.Type
	return c.binary(boolType, a, b, func(x, y value) (value, error) {
		if orders && t.kind == enumKind && min(x.whole, y.whole) < 0 {
			return null, errNewLabel
		}
		return truth(holds[t.compare(x, y)+1]), nil
	})
}

func (c *compiler) distinct(a, b operand) operand {
	a, b = c.aligned(a, b)
	return c.derive(boolType, func(row Row) (value, error) {
		x, y, err := both(&a, &b, row)
		if err != nil || x.null || y.null {
			return truth(x.null != y.null), err
		}
		return truth(a.compare(x, y) != 0), nil
	}, a, b)
}

// in follows PostgreSQL, which first gives several constants one type with the subject, and tries them first.
func (c *compiler) in(subject operand, items []operand) operand {
	constants, others := []operand{subject}, []operand(nil)
	for _, item := range items {
		if item.steps == 0 {
			constants = append(constants, item)
		} else {
			others = append(others, item)
		}
	}
	if len(constants) > 2 {
		c.unify("IN", constants)
		items = slices.Concat(constants[1:], others)
	}
	for i, item := range items {
		items[i] = c.comparison("=", subject, item)
	}
	return c.junction(true, items...)
}

func (c *compiler) nullIf(a, b operand) operand {
	a, b = c.adopted(a, b)
	equal := c.comparison("=", a, b)
	// The result is the first argument as = takes it, and = takes these mixed.
	if mixed := a.kind.isTime() || a.kind.isFloat() || a.kind.isInteger() && b.kind.isInteger(); !mixed {
		a, _ = c.aligned(a, b)
	}
	return c.derive(a.Type, func(row Row) (value, error) {
		if v, err := equal.eval(row); err != nil || v.is(true) {
			return null, err
		}
		return a.eval(row)
	}, a, equal)
}
