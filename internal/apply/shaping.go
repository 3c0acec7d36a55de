package apply

import (
	"fmt"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/offsets"
	"github.com/millrace-db/millrace/internal/retry"
	"github.com/millrace-db/millrace/internal/rules"
)

// plan applies the route's rules to a definition of table.
func (r *Route) plan(table *Table, definition *lcr.Table) (*rules.Plan, error) {
	plan, err := r.Rules.Plan(table.Listing, definition, r.Topics.Site)
	if err != nil {
		return nil, retry.Stop(err)
	}
	return plan, nil
}

// ruleFailure is a change on which a rule cannot be evaluated.
type ruleFailure struct {
	name  lcr.Name
	at    offsets.LSN
	cause error
}

func (e *ruleFailure) commit() offsets.LSN { return e.at }

func (e *ruleFailure) Error() string {
	return fmt.Sprintf("a rule fails on a change of %s committed at %s: %v; correct the rule and start again", e.name, e.at, e.cause)
}
