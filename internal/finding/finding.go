// Package finding holds what a check of a site reports.
package finding

// Level says what a finding asks of the user.
type Level int

const (
	// Note is worth knowing and needs no action.
	Note Level = iota
	// Pending is a step that Millrace takes by itself when it prepares.
	Pending
	// Warning does not stop replication but may harm it or the site.
	Warning
	// Problem stops replication until the user fixes it.
	Problem
)

func (l Level) String() string { return [...]string{"note", "pending", "warning", "problem"}[l] }

// Finding is one result of a check.
type Finding struct {
	Level   Level
	Message string // what was found and why it matters, as one sentence
	SQL     string // the statements that fix it, if any do
}
