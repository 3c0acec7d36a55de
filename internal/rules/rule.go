// Package rules turns a source's tables and rows into a target's: it maps names, filters rows,
// and renames, drops, masks and adds columns, alike for loads and changes. It does no I/O.
// Its errors never quote a row's value.
package rules

import (
	"fmt"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/selection"
)

// Rule is one entry of a route's rules. It names columns as the source does.
type Rule struct {
	Table selection.Set
	// Wildcard says that Table may match tables of any shape, so that one may lack the rule's columns.
	Wildcard bool
	To       *Mapping
	Where    *Filter
	Edits    []Edit
	Adds     []Addition
}

// Line is where something is written, such as millrace.yaml:12.
type Line string

func (l Line) errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %w", l, fmt.Errorf(format, args...))
}

// Mapping gives tables another name. With an empty Name.Table, each keeps its own.
type Mapping struct {
	Line Line
	Name lcr.Name
}

// Filter keeps the rows for which a condition is true.
type Filter struct {
	Line      Line
	Condition string
}

// Action is what an Edit does.
type Action string

// The actions.
const (
	Drop      Action = "drop"
	Rename    Action = "rename"
	MaskHash  Action = "hash"
	MaskNull  Action = "null"
	MaskValue Action = "value"
)

// Edit changes one of the source's columns.
type Edit struct {
	Line   Line
	Column string
	Action Action
	Text   string // the new name, or the fixed value
}

// Content is what fills an added column.
type Content string

// The contents.
const (
	Constant   Content = "value"
	Computed   Content = "expression"
	CommitTime Content = "commit_time"
	OriginSite Content = "origin"
)

// Addition is a column that only the target has.
type Addition struct {
	Line    Line
	Column  string
	Content Content
	Text    string // the constant, or the expression
	Type    string // empty for the content's own
}
