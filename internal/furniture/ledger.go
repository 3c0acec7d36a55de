package furniture

import (
	"slices"

	"github.com/millrace-db/millrace/internal/lcr"
)

// Standing is what a route knows of a piece on its target.
type Standing string

// The standings.
const (
	Owed    Standing = "owed"    // the target has never had it
	Found   Standing = "found"   // someone else made it, so it is left alone
	Made    Standing = "made"    // by this route
	Dropped Standing = "dropped" // someone has removed it since
)

// Ledger holds standings by the pieces' keys. It is why each piece is created once.
type Ledger map[string]Standing

// Survey notes which pieces the target has, before a load creates what its tables need.
func (l Ledger) Survey(pieces []lcr.Piece, exists map[string]bool) {
	for _, p := range pieces {
		switch standing := l[p.Key]; {
		case standing == "" && exists[p.Key]:
			l[p.Key] = Found
		case standing == "":
			l[p.Key] = Owed
		case standing != Owed && !exists[p.Key]:
			l[p.Key] = Dropped
		}
	}
}

func (l Ledger) settled(key string) bool { return l[key] == Found || l[key] == Made }

// Work is what to do on a target now.
type Work struct {
	Create []*lcr.Piece // in this order
	// Adopt was created along with a table that needs it, without restrictions or comments.
	Adopt []*lcr.Piece
	// Comment holds the new tables that Millrace created.
	Comment []*lcr.Piece
}

// Due returns the work that the choice leaves, given what exists. What someone has dropped comes back
// only with a fresh table that it rests on, for something else that is due, or if every table is fresh.
func (c *Choice) Due(ledger Ledger, exists map[string]bool) (work Work) {
	fresh, allFresh := map[*lcr.Piece]bool{}, true
	for _, table := range c.scope.Tables {
		allFresh = allFresh && table.Fresh
	}
	for i := range c.all {
		switch p := &c.all[i]; {
		case p.Kind == lcr.ObjectTable:
			table := c.scope.Tables[p.Name]
			if fresh[p] = table.Fresh; table.Fresh && table.Created {
				work.Comment = append(work.Comment, p)
			}
		case !exists[p.Key] || ledger.settled(p.Key):
		case isView(p) || isTrigger(p):
			ledger[p.Key] = Found
		default:
			work.Adopt = append(work.Adopt, p)
		}
	}
	var pending []*lcr.Piece
	for _, p := range c.Pieces {
		fresh[p] = slices.ContainsFunc(c.resolve(p.Uses), func(used *lcr.Piece) bool { return fresh[used] })
		if allFresh || fresh[p] || ledger[p.Key] == Owed {
			pending = append(pending, p)
		}
	}
	due := map[*lcr.Piece]bool{}
	for ; len(pending) > 0; pending = pending[1:] {
		p := pending[0]
		onUsersView := isTrigger(p) && c.byKey[p.Host].Kind != lcr.ObjectTable && ledger[p.Host] == Found && exists[p.Host]
		if !due[p] && !exists[p.Key] && !onUsersView && len(p.Create) > 0 {
			due[p] = true
			pending = append(pending, c.resolve(p.Uses, p.Mentions)...)
		}
	}
	work.Create = slices.DeleteFunc(slices.Clone(c.Pieces), func(p *lcr.Piece) bool { return !due[p] })
	return work
}
