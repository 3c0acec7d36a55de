package rules

import (
	"cmp"
	"slices"

	"github.com/millrace-db/millrace/internal/lcr"
)

// fate is what becomes of one of the source's columns. The zero fate leaves it alone.
type fate struct {
	rename *Edit
	hide   *Edit // drops or masks it
}

func (f fate) is(action Action) bool { return f.hide != nil && f.hide.Action == action }

// fates is by the source's name for a column.
type fates map[string]fate

func (all fates) add(edit *Edit) error {
	f := all[edit.Column]
	slot := &f.hide
	if edit.Action == Rename {
		slot = &f.rename
	}
	other := *slot
	if other != nil && other.Action == edit.Action && other.Text == edit.Text {
		return nil
	}
	if other == nil && (edit.Action == Drop || f.is(Drop)) {
		other = cmp.Or(f.hide, f.rename)
	}
	if other != nil {
		return edit.Line.errorf("this contradicts what the rule at %s does with column %s", other.Line, lcr.Readable(edit.Column))
	}
	*slot = edit
	all[edit.Column] = f
	return nil
}

// strictness orders the ways to hide a column by how little they leave of it.
var strictness = []Action{MaskHash, MaskValue, MaskNull, Drop}

// merge takes an edit that reaches a column through a former name. A migration brought that
// about, so it is no contradiction: the stricter hide wins, and the earlier rename.
func (all fates) merge(column string, edit Edit) {
	f := all[column]
	switch edit.Column = column; {
	case edit.Action == Rename:
		f.rename = cmp.Or(f.rename, &edit)
	case f.hide == nil || slices.Index(strictness, edit.Action) > slices.Index(strictness, f.hide.Action):
		f.hide = &edit
	}
	if f.is(Drop) {
		f.rename = nil
	}
	all[column] = f
}

// name is a column's name on the target.
func (all fates) name(column string) string {
	if rename := all[column].rename; rename != nil {
		return rename.Text
	}
	return column
}

func (all fates) names(columns []string) []string {
	names := slices.Clone(columns)
	for i := range names {
		names[i] = all.name(names[i])
	}
	return names
}

// hider returns an edit that drops or masks one of the columns, or nil.
func (all fates) hider(columns []string) *Edit {
	for _, column := range columns {
		if hide := all[column].hide; hide != nil {
			return hide
		}
	}
	return nil
}
