package rules

import "github.com/millrace-db/millrace/internal/lcr"

// Follows reports whether the rows that old made are exactly those that p would make, once columns are dropped,
// renamed and added. byTargetName has each new column that is not null in them.
func (p *Plan) Follows(old *Plan, backfills []lcr.Backfill) (byTargetName map[string]string, ok bool) {
	if p.reshaped || old.reshaped || p.recipe.computes() || old.recipe.computes() {
		return nil, false
	}
	byTargetName = map[string]string{}
	for _, column := range p.source.Written() {
		for _, backfill := range backfills {
			if backfill.Column == column.Number {
				byTargetName[column.Name] = backfill.Value
			}
		}
	}
	return byTargetName, true
}
