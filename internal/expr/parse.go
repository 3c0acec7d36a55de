package expr

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

const deepest = 100

// The precedences, as in PostgreSQL's grammar.
const (
	lowest = iota
	orLevel
	andLevel
	notLevel
	isLevel
	compareLevel
	matchLevel
	concatLevel
	sumLevel
	productLevel
	collateLevel
	signLevel
	castLevel
)

var (
	levels = map[string]int{
		"or": orLevel, "and": andLevel, "is": isLevel,
		"=": compareLevel, "<>": compareLevel, "<": compareLevel, "<=": compareLevel, ">": compareLevel, ">=": compareLevel,
		"not": matchLevel, "in": matchLevel, "between": matchLevel, "like": matchLevel, "ilike": matchLevel,
		"||": concatLevel, "+": sumLevel, "-": sumLevel, "*": productLevel, "/": productLevel, "%": productLevel,
		"collate": collateLevel, "::": castLevel,
	}
	reserved = strings.Fields("all and any array as collate distinct else end from ilike in is like or select some symmetric then when")
	volatile = strings.Fields("now random clock_timestamp current_date current_time current_timestamp localtime localtimestamp " +
		"current_user current_role session_user user")
)

// parser keeps its first mistake and sees the end of the text from there, so that its steps need no checks.
type parser struct {
	tokens  []token
	depth   int
	columns []string
	err     error
}

func (p *parser) fail(format string, args ...any) {
	if p.err == nil {
		p.err, p.tokens = fmt.Errorf(format, args...), nil
	}
}

func (p *parser) unexpected(wanted string) {
	found := "the end"
	if t := p.peek(); t.kind != endToken {
		found = strconv.Quote(t.text)
	}
	p.fail("expected %s, but found %s", wanted, found)
}

func (p *parser) peek() token {
	if len(p.tokens) == 0 {
		return token{}
	}
	return p.tokens[0]
}

func (p *parser) next() token {
	t := p.peek()
	p.tokens = p.tokens[min(1, len(p.tokens)):]
	return t
}

// accept takes the keywords if they all come next.
func (p *parser) accept(keywords ...string) bool {
	for i, keyword := range keywords {
		if i >= len(p.tokens) || p.tokens[i].keyword() != keyword {
			return false
		}
	}
	p.tokens = p.tokens[len(keywords):]
	return true
}

func (p *parser) expect(keyword string) {
	if !p.accept(keyword) {
		p.unexpected(strings.ToUpper(keyword))
	}
}

func operation(op string, args ...*node) *node { return &node{op: op, args: args} }

// expression reads operands joined by operators that bind tighter than above.
func (p *parser) expression(above int) *node {
	if p.depth++; p.depth > deepest {
		p.fail("it is nested more than %d deep", deepest)
	}
	defer func() { p.depth-- }()
	left := p.operand()
	for levels[p.peek().keyword()] > above {
		left = p.infix(left)
	}
	return left
}

func (p *parser) infix(left *node) *node {
	op := p.next().keyword()
	switch level := levels[op]; {
	case op == "::":
		return &node{"cast", p.typeName(), []*node{left}}
	case op == "collate":
		return &node{op, p.next().text, []*node{left}}
	case op == "is" && p.accept("not"):
		return operation("not", p.test(left))
	case op == "is":
		return p.test(left)
	case op == "not":
		if levels[p.peek().keyword()] != matchLevel || p.peek().keyword() == "not" {
			p.unexpected("IN, BETWEEN, LIKE or ILIKE")
		}
		return operation("not", p.match(p.next().keyword(), left))
	case level == matchLevel:
		return p.match(op, left)
	default:
		right := p.expression(level)
		if level == compareLevel && levels[p.peek().keyword()] == compareLevel {
			p.fail("comparisons cannot be chained: join them with AND")
		}
		return operation(op, left, right)
	}
}

// test reads what follows IS.
func (p *parser) test(left *node) *node {
	if p.accept("distinct", "from") {
		return operation("distinct", left, p.expression(isLevel))
	}
	for _, what := range []string{"null", "true", "false", "unknown"} {
		if p.accept(what) {
			return &node{"is", what, []*node{left}}
		}
	}
	p.unexpected("NULL, TRUE, FALSE, UNKNOWN or DISTINCT FROM")
	return left
}

func (p *parser) match(op string, left *node) *node {
	if op == "in" {
		p.expect("(")
		return operation(op, append([]*node{left}, p.list()...)...)
	}
	n := operation(op, left, p.expression(matchLevel))
	if op == "between" {
		p.expect("and")
	}
	if op == "between" || p.accept("escape") {
		n.args = append(n.args, p.expression(matchLevel))
	}
	return n
}

// list reads what follows an opening parenthesis.
func (p *parser) list() (items []*node) {
	for more := true; more; more = p.accept(",") {
		items = append(items, p.expression(lowest))
	}
	p.expect(")")
	return items
}

func (p *parser) operand() *node {
	switch t := p.peek(); {
	case t.kind == stringToken:
		return &node{op: "string", text: p.next().text}
	case t.kind == numberToken:
		return &node{op: "number", text: p.next().text}
	case p.accept("("):
		inner := p.expression(lowest)
		p.expect(")")
		return inner
	case p.accept("not"):
		return operation("not", p.expression(notLevel))
	case p.accept("+"):
		return operation("plus", p.expression(signLevel))
	case p.accept("-"):
		return negated(p.expression(signLevel))
	case p.accept("case"):
		return p.cases()
	case p.accept("cast", "("):
		inner := p.expression(lowest)
		p.expect("as")
		n := &node{"cast", p.typeName(), []*node{inner}}
		p.expect(")")
		return n
	case t.keyword() == "null" || t.keyword() == "true" || t.keyword() == "false":
		return operation(p.next().text)
	case slices.Contains(volatile, t.keyword()):
		p.fail("%s is not supported: a rule must give the same result for a row at any time", t.text)
	case t.kind == nameToken || t.kind == wordToken && !slices.Contains(reserved, t.text):
		return p.named()
	}
	p.unexpected("a column or a value")
	return operation("null")
}

// negated makes a sign part of its number, so that -2147483648 is an integer.
func negated(n *node) *node {
	if n.op != "number" {
		return operation("minus", n)
	}
	n.text = strings.TrimPrefix("-"+n.text, "--")
	return n
}

// named reads a column, a call, or a literal such as date '2024-01-01'.
func (p *parser) named() *node {
	start := *p
	if name := p.typeName(); p.peek().kind == stringToken {
		return &node{"cast", name, []*node{p.operand()}}
	}
	*p = start
	name := p.next().text
	if p.accept("(") {
		return &node{"call", name, p.list()}
	}
	if !slices.Contains(p.columns, name) {
		p.columns = append(p.columns, name)
	}
	return &node{op: "column", text: name}
}

func (p *parser) typeName() string {
	if p.peek().kind != wordToken {
		p.unexpected("a type")
	}
	name := p.next().text
	for _, rest := range []string{"precision", "varying", "with time zone", "without time zone"} {
		if p.accept(strings.Fields(rest)...) {
			name += " " + rest
		}
	}
	if p.accept("(") {
		p.fail("a cast cannot have a length or a precision")
	}
	return name
}

// cases reads a CASE into its subject, if it has one, each condition and result, and the last result.
func (p *parser) cases() *node {
	n := operation("case")
	if p.peek().keyword() != "when" {
		n = operation("case of", p.expression(lowest))
	}
	p.expect("when")
	for more := true; more; more = p.accept("when") {
		n.args = append(n.args, p.expression(lowest))
		p.expect("then")
		n.args = append(n.args, p.expression(lowest))
	}
	otherwise := operation("null")
	if p.accept("else") {
		otherwise = p.expression(lowest)
	}
	n.args = append(n.args, otherwise)
	p.expect("end")
	return n
}
