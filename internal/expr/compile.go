package expr

import (
	"fmt"
	"slices"
	"strings"

	"github.com/millrace-db/millrace/internal/lcr"
)

// mostSteps bounds the work for one row. BETWEEN, IN and CASE repeat their subject, so nesting multiplies it.
const mostSteps = 200_000

// operand is a compiled expression.
type operand struct {
	Type
	eval  func(Row) (value, error)
	steps int // 0 for a constant
}

func constant(t Type, v value) operand {
	return operand{Type: t, eval: func(Row) (value, error) { return v, nil }}
}

// fixed returns a constant's value.
func (o operand) fixed() value {
	v, _ := o.eval(nil)
	return v
}

var (
	boolType = Type{kind: boolKind}
	int4Type = Type{kind: int4Kind}
	textType = Type{kind: textKind}
)

// compiler keeps its first mistake and gives NULL for everything from there, so that its steps need no checks.
type compiler struct {
	columns []string
	types   []Type
	err     error
}

func (c *compiler) fail(format string, args ...any) operand {
	if c.err == nil {
		c.err = fmt.Errorf(format, args...)
	}
	return constant(Type{kind: unknownKind}, null)
}

func (c *compiler) program(result operand) (*Program, error) {
	if c.err != nil {
		return nil, c.err
	}
	return &Program{result}, nil
}

// derive makes the operand that eval computes from args. If they are constants, so is it.
func (c *compiler) derive(t Type, eval func(Row) (value, error), args ...operand) operand {
	steps := 0
	for _, arg := range args {
		steps += arg.steps
	}
	switch {
	case c.err != nil || steps > mostSteps:
		return c.fail("it is too complex: write it with less nesting")
	case steps > 0:
		return operand{t, eval, steps + 1}
	}
	v, err := eval(nil)
	if err != nil {
		return c.fail("%w", err)
	}
	return constant(t, v)
}

// unary derives an operand that is NULL where its argument is.
func (c *compiler) unary(t Type, a operand, f func(value) (value, error)) operand {
	return c.derive(t, func(row Row) (value, error) {
		v, err := a.eval(row)
		if err != nil || v.null {
			return null, err
		}
		return f(v)
	}, a)
}

// binary derives an operand that is NULL where either argument is.
func (c *compiler) binary(t Type, a, b operand, f func(x, y value) (value, error)) operand {
	return c.derive(t, func(row Row) (value, error) {
		x, y, err := both(&a, &b, row)
		if err != nil || x.null || y.null {
			return null, err
		}
		return f(x, y)
	}, a, b)
}

func both(a, b *operand, row Row) (x, y value, err error) {
	if x, err = a.eval(row); err == nil {
		y, err = b.eval(row)
	}
	return x, y, err
}

func (c *compiler) compile(n *node) operand {
	args := make([]operand, len(n.args))
	for i, arg := range n.args {
		args[i] = c.compile(arg)
	}
	switch n.op {
	case "column":
		return c.column(n.text)
	case "string":
		return constant(Type{kind: unknownKind}, value{text: []byte(n.text)})
	case "null":
		return constant(Type{kind: unknownKind}, null)
	case "true", "false":
		return constant(boolType, truth(n.op == "true"))
	case "number":
		return c.number(n.text)
	case "cast":
		return c.cast(args[0], n.text)
	case "collate":
		return c.collate(args[0], n.text)
	case "call":
		return c.call(n.text, args)
	case "and", "or":
		return c.junction(n.op == "or", args...)
	case "not":
		return c.unary(boolType, c.boolean(args[0]), func(v value) (value, error) { return truth(v.is(false)), nil })
	case "is":
		return c.test(args[0], n.text)
	case "distinct":
		return c.distinct(args[0], args[1])
	case "between":
		return c.junction(false, c.comparison(">=", args[0], args[1]), c.comparison("<=", args[0], args[2]))
	case "in":
		return c.in(args[0], args[1:])
	case "like", "ilike":
		return c.like(n.op == "ilike", args)
	case "case":
		return c.cases(args)
	case "case of":
		for i := 1; i < len(args)-1; i += 2 {
			args[i] = c.comparison("=", c.settled(args[0]), args[i])
		}
		return c.cases(args[1:])
	case "||":
		return c.concat(args[0], args[1])
	case "plus", "minus":
		return c.signed(args[0], func(bool) bool { return n.op == "minus" })
	case "+", "-", "*", "/", "%":
		return c.arithmetic(n.op[0], args[0], args[1])
	}
	return c.comparison(n.op, args[0], args[1])
}

func (c *compiler) column(name string) operand {
	at := slices.Index(c.columns, name)
	t := c.types[at]
	return operand{t, func(row Row) (value, error) {
		if row[at] == nil {
			return null, nil
		}
		v, err := t.parse(row[at])
		if err != nil {
			err = fmt.Errorf("column %s: %w", lcr.Readable(name), err)
		}
		return v, err
	}, 1}
}

func (c *compiler) number(text string) operand {
	for _, t := range []Type{int4Type, {kind: int8Kind}, {kind: numericKind}} {
		if v, err := t.literal(text); err == nil {
			return constant(t, v)
		}
	}
	return c.fail("%s is not a number", text)
}

func (c *compiler) boolean(a operand) operand {
	if a.kind != boolKind && a.kind != unknownKind {
		return c.fail("expected a condition, but found a value of type %s: compare it with something", a.Type)
	}
	return c.convert(a, boolType)
}

// junction joins conditions with OR if decisive is true, or else with AND.
func (c *compiler) junction(decisive bool, args ...operand) operand {
	for i := range args {
		args[i] = c.boolean(args[i])
	}
	return c.derive(boolType, func(row Row) (value, error) {
		result := truth(!decisive)
		for i := range args {
			v, err := args[i].eval(row)
			if err != nil || v.is(decisive) {
				return v, err
			}
			result.null = result.null || v.null
		}
		return result, nil
	}, args...)
}

func (c *compiler) test(a operand, what string) operand {
	if what != "null" {
		a = c.boolean(a)
	} else if a.composite {
		return c.fail("IS NULL is not supported on the composite type %s", a.Type)
	}
	forNull, wanted := what == "null" || what == "unknown", what == "true"
	return c.derive(boolType, func(row Row) (value, error) {
		v, err := a.eval(row)
		if forNull {
			return truth(v.null), err
		}
		return truth(v.is(wanted)), err
	}, a)
}

// cases takes each condition and its result, then the last result.
func (c *compiler) cases(args []operand) operand {
	last := len(args) - 1
	results := []operand{args[last]}
	for i := 0; i < last; i += 2 {
		args[i], results = c.boolean(args[i]), append(results, args[i+1])
	}
	t := c.unify("CASE", results)
	args[last] = results[0]
	for i, result := range results[1:] {
		args[2*i+1] = result
	}
	return c.derive(t, func(row Row) (value, error) {
		for i := 0; i < last; i += 2 {
			switch v, err := args[i].eval(row); {
			case err != nil:
				return null, err
			case v.is(true):
				return args[i+1].eval(row)
			}
		}
		return args[last].eval(row)
	}, args...)
}

func describe(args ...operand) string {
	names := make([]string, len(args))
	for i, arg := range args {
		names[i] = arg.String()
	}
	return strings.Join(slices.Compact(names), " and ")
}
