// Package expr evaluates SQL expressions on the canonical text of a row's values, with
// PostgreSQL's results in the time zone UTC. What it cannot do exactly, it refuses when it
// compiles. An error of evaluation never quotes a value.
package expr

import (
	"fmt"
	"strings"
)

// Expr is an expression whose syntax is checked.
type Expr struct {
	root    *node
	columns []string
}

// Parse reads an expression.
func Parse(text string) (*Expr, error) {
	tokens, err := scan(text)
	if err != nil {
		return nil, err
	}
	p := parser{tokens: tokens}
	root := p.expression(lowest)
	if p.peek().kind != endToken {
		p.unexpected("an operator")
	}
	if p.err != nil {
		return nil, p.err
	}
	return &Expr{root, p.columns}, nil
}

// Columns names the columns that it reads, each once. Types and rows are given in this order.
func (e *Expr) Columns() []string { return e.columns }

// String is the same for expressions that differ only in spaces, parentheses or the case of bare words.
func (e *Expr) String() string {
	var b strings.Builder
	e.root.write(&b)
	return b.String()
}

// Row is the canonical text of an expression's columns. NULL is nil.
type Row [][]byte

// Program is an expression whose types are checked. It is safe for concurrent use.
type Program struct{ result operand }

// Compile checks an expression whose result may have any type.
func (e *Expr) Compile(types []Type) (*Program, error) {
	c := compiler{columns: e.columns, types: types}
	return c.program(c.settled(c.compile(e.root)))
}

// Condition checks an expression whose result must be a boolean.
func (e *Expr) Condition(types []Type) (*Program, error) {
	c := compiler{columns: e.columns, types: types}
	return c.program(c.boolean(c.compile(e.root)))
}

// Type names the result's type, as SQL does.
func (p *Program) Type() string { return p.result.String() }

// Holds reports whether a condition is true: neither false nor NULL.
func (p *Program) Holds(row Row) (bool, error) {
	v, err := p.result.eval(row)
	return err == nil && v.is(true), err
}

// Text returns the result's text, or nil for NULL. It may share the row's memory.
func (p *Program) Text(row Row) ([]byte, error) {
	v, err := p.result.eval(row)
	if err != nil || v.null {
		return nil, err
	}
	if text := p.result.format(v); text != nil {
		return text, nil
	}
	return []byte{}, nil
}

// node is an operation, in lower case, or a leaf.
type node struct {
	op   string
	text string // a leaf's content, or the name of a function, type or collation
	args []*node
}

func (n *node) write(b *strings.Builder) {
	fmt.Fprintf(b, "(%s %q", n.op, n.text)
	for _, arg := range n.args {
		arg.write(b)
	}
	b.WriteByte(')')
}
