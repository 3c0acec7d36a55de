package expr

import (
	"bytes"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"
)

// arities has each function's least and greatest number of arguments.
var arities = map[string][2]int{
	"abs": {1, 1}, "round": {1, 2}, "coalesce": {1, mostTokens}, "nullif": {2, 2},
	"lower": {1, 1}, "upper": {1, 1}, "length": {1, 1}, "char_length": {1, 1},
	"trim": {1, 1}, "btrim": {1, 2}, "ltrim": {1, 2}, "rtrim": {1, 2}, "left": {2, 2}, "right": {2, 2},
}

func (c *compiler) call(name string, args []operand) operand {
	switch arity, known := arities[name]; {
	case !known:
		return c.fail("the function %s is not supported: those that are: %s", name, strings.Join(slices.Sorted(maps.Keys(arities)), ", "))
	case len(args) < arity[0] || len(args) > arity[1]:
		return c.fail("%s does not take %d arguments", name, len(args))
	}
	switch name {
	case "abs":
		return c.signed(args[0], func(negative bool) bool { return negative })
	case "round":
		return c.round(args)
	case "coalesce":
		return c.coalesce(args)
	case "nullif":
		return c.nullIf(args[0], args[1])
	}
	text := c.text(args[0])
	switch name {
	case "lower", "upper":
		return c.recased(text, name == "upper")
	case "length", "char_length":
		return c.unary(int4Type, text, func(v value) (value, error) { return value{whole: int64(utf8.RuneCount(v.text))}, nil })
	case "left", "right":
		return c.end(text, c.count(args[1]), name == "left")
	}
	trim, cutset := bytes.Trim, constant(textType, value{text: []byte(" ")})
	switch name {
	case "ltrim":
		trim = bytes.TrimLeft
	case "rtrim":
		trim = bytes.TrimRight
	}
	if len(args) > 1 {
		cutset = c.text(args[1])
	}
	return c.binary(joined(text, cutset), text, cutset, func(x, y value) (value, error) { return value{text: trim(x.text, string(y.text))}, nil })
}

func (c *compiler) coalesce(args []operand) operand {
	return c.derive(c.unify("COALESCE", args), func(row Row) (value, error) {
		for i := range args {
			if v, err := args[i].eval(row); err != nil || !v.null {
				return v, err
			}
		}
		return null, nil
	}, args...)
}

// end takes that many characters from one end of text or, for a negative count, all but that many.
func (c *compiler) end(text, count operand, left bool) operand {
	return c.binary(text.Type, text, count, func(x, y value) (value, error) {
		runes, n := bytes.Runes(x.text), int(y.whole)
		if n < 0 {
			n += len(runes)
		}
		if n = min(max(n, 0), len(runes)); left {
			return value{text: []byte(string(runes[:n]))}, nil
		}
		return value{text: []byte(string(runes[len(runes)-n:]))}, nil
	})
}
