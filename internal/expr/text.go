package expr

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

func lowerASCII(r rune) rune {
	if 'A' <= r && r <= 'Z' {
		return r - 'A' + 'a'
	}
	return r
}

func upperASCII(r rune) rune {
	if 'a' <= r && r <= 'z' {
		return r - 'a' + 'A'
	}
	return r
}

func (c collation) lower(text []byte) []byte {
	if c == byteCollation {
		return bytes.Map(lowerASCII, text)
	}
	return bytes.ToLower(text)
}

func (c collation) upper(text []byte) []byte {
	if c == byteCollation {
		return bytes.Map(upperASCII, text)
	}
	return bytes.ToUpper(text)
}

// joined is the type of text that is made from two operands.
func joined(a, b operand) Type { return Type{kind: textKind, collation: max(a.collation, b.collation)} }

func (c *compiler) text(a operand) operand {
	if !a.kind.isString() && a.kind != unknownKind {
		return c.fail("expected text, but found %s: cast it with ::text", a.Type)
	}
	return c.convert(a, textType)
}

func (c *compiler) collate(a operand, name string) operand {
	if a = c.settled(a); name != "C" || !a.kind.isString() || a.kind == citextKind {
		return c.fail(`COLLATE is supported only on text, and only as COLLATE "C"`)
	}
	a.collation = byteCollation
	return a
}

func (c *compiler) recased(a operand, upper bool) operand {
	if a.collation == otherCollation {
		return c.fail(`the case of text depends on the column's collation, which a rule cannot follow: for ASCII's cases add COLLATE "C"`)
	}
	recase := a.collation.lower
	if upper {
		recase = a.collation.upper
	}
	return c.unary(a.Type, a, func(v value) (value, error) { return value{text: recase(v.text)}, nil })
}

func (c *compiler) concat(a, b operand) operand {
	if a, b = c.settled(a), c.settled(b); !a.kind.isString() && !b.kind.isString() {
		return c.fail("|| needs text on one side, but has %s", describe(a, b))
	}
	return c.binary(joined(a, b), c.convert(a, textType), c.convert(b, textType), func(x, y value) (value, error) {
		return value{text: slices.Concat(x.text, y.text)}, nil
	})
}

// like takes the subject, the pattern and perhaps the escape character.
func (c *compiler) like(anyCase bool, args []operand) operand {
	subject, pattern, escape := args[0], c.text(args[1]), constant(textType, value{text: []byte(`\`)})
	if len(args) > 2 {
		escape = c.text(args[2])
	}
	anyCase = anyCase || subject.kind == citextKind
	if subject.kind != charKind { // Its padding counts here.
		subject = c.text(subject)
	}
	if anyCase {
		subject.collation = joined(subject, pattern).collation
		pattern.collation = subject.collation
		subject, pattern = c.recased(subject, false), c.recased(pattern, false)
	}
	if pattern.steps > 0 || escape.steps > 0 {
		return c.fail("the pattern of LIKE must be a constant")
	}
	if pattern.fixed().null || escape.fixed().null {
		return constant(boolType, null)
	}
	mark := escape.fixed().text
	if utf8.RuneCount(mark) > 1 || anyCase && !bytes.Equal(bytes.ToLower(mark), bytes.ToUpper(mark)) {
		return c.fail("ESCAPE takes one character, which for ILIKE cannot be a letter")
	}
	matcher := likeMatcher(string(pattern.fixed().text), string(mark))
	if matcher == nil {
		return c.fail("the pattern of LIKE ends with its escape character, or is too long")
	}
	return c.unary(boolType, subject, func(v value) (value, error) { return truth(matcher.Match(v.text)), nil })
}

func likeMatcher(pattern, escape string) *regexp.Regexp {
	var expression strings.Builder
	escaped := false
	for _, r := range pattern {
		switch {
		case !escaped && string(r) == escape:
			escaped = true
		case !escaped && r == '%':
			expression.WriteString(".*")
		case !escaped && r == '_':
			expression.WriteString(".")
		default:
			expression.WriteString(regexp.QuoteMeta(string(r)))
			escaped = false
		}
	}
	matcher, err := regexp.Compile("(?s)^" + expression.String() + "$")
	if err != nil || escaped {
		return nil
	}
	return matcher
}
