package furniture

import (
	"fmt"
	"slices"
	"strings"

	"github.com/millrace-db/millrace/internal/finding"
	"github.com/millrace-db/millrace/internal/lcr"
)

// ByHand are the kinds that Millrace cannot create.
var ByHand = []lcr.ObjectKind{lcr.ObjectType, lcr.ObjectOperator, lcr.ObjectOperatorClass, lcr.ObjectForeignTable}

// report groups names under messages, in the order in which those first come up.
type report struct {
	findings []finding.Finding
	names    [][]string
}

func (r *report) add(level finding.Level, message, name string) {
	heading := finding.Finding{Level: level, Message: message}
	at := slices.Index(r.findings, heading)
	if at < 0 {
		at, r.findings, r.names = len(r.findings), append(r.findings, heading), append(r.names, nil)
	}
	r.names[at] = append(r.names[at], name)
}

func (r *report) close() []finding.Finding {
	for i, names := range r.names {
		r.findings[i].Message += ": " + strings.Join(names, ", ")
	}
	return r.findings
}

// Findings name every piece that is left out, and every one whose copy differs.
func (c *Choice) Findings() []finding.Finding {
	var r report
	for _, o := range c.LeftOut {
		name := fmt.Sprintf("%s (%s)", o.Piece, o.Cause.Label)
		if isTrigger(o.Piece) && o.Cause.Key == o.Piece.Host {
			name = o.Piece.String()
		}
		r.add(finding.Note, "these are left out, because "+o.Reason, name)
	}
	for _, p := range c.Pieces {
		switch {
		case slices.Contains(ByHand, p.Kind):
			r.add(finding.Note, "these are left out, with whatever uses them, unless they are first made on the target by hand", p.String())
		case p.Kind == lcr.ObjectMaterializedView:
			r.add(finding.Note, "a materialized view is populated once, and a REFRESH is not replicated", p.Label)
		case p.Caveat != "":
			r.add(finding.Warning, p.Caveat, p.String())
		}
	}
	return r.close()
}
