package apply

import "github.com/millrace-db/millrace/internal/fold"

// repairs reports whether a repair is about to make a change's table equal to the source's.
func (p *Policy) repairs(change *fold.Change) bool { return p.Repairing[change.Table.ID] }

// leavesToRepair reports whether a change that even overwriting cannot write may be passed over:
// its row is missing, the source did not send all of it, and the repair will bring it whole.
func (p *Policy) leavesToRepair(change *fold.Change, rejection *Rejection) bool {
	return p.repairs(change) && rejection.Kind == MissingRow
}
