// Package furniture decides which of a source's objects beside its tables a target gets, and when. It does no I/O.
package furniture

import (
	"slices"

	"github.com/millrace-db/millrace/internal/lcr"
)

// Why a piece is left out.
const (
	lacksTable   = "a table that they need is not in the route"
	changedTable = "rules change the name or the columns of a table that they need"
	excludedView = "a view that they need is excluded"
	usersTable   = "Millrace did not create their table"
)

// Omission is a piece that a route asks for and cannot have.
type Omission struct {
	Piece  *lcr.Piece
	Reason string
	Cause  *lcr.Piece // the table or view that Reason speaks of
}

// Choice is what a route gets of a source's pieces.
type Choice struct {
	Pieces  []*lcr.Piece // each after those that it uses; no tables
	LeftOut []Omission

	scope Scope
	all   []*lcr.Piece
	byKey map[string]*lcr.Piece
}

// Choose takes the pieces that the patterns name, the triggers of the tables and
// views that come, and whatever those need.
func Choose(pieces []lcr.Piece, scope Scope) Choice {
	all := make([]*lcr.Piece, 0, len(pieces))
	for i := range pieces {
		if !isBare(&pieces[i]) {
			all = append(all, &pieces[i])
		}
	}
	return choose(all, scope)
}

func choose(pieces []*lcr.Piece, scope Scope) Choice {
	c := Choice{scope: scope, all: pieces, byKey: make(map[string]*lcr.Piece, len(pieces))}
	triggers := map[string][]*lcr.Piece{}
	var asked []*lcr.Piece
	for _, p := range pieces {
		c.byKey[p.Key] = p
		if isTrigger(p) {
			triggers[p.Host] = append(triggers[p.Host], p)
		} else if c.inRoute(p) || p.Kind != lcr.ObjectTable && p.Host == "" && scope.Selection.Matches(p.Listing()) {
			asked = append(asked, p)
		}
	}
	obstacles := c.obstacles()
	seen := map[*lcr.Piece]bool{}
	var visit func(p *lcr.Piece)
	visit = func(p *lcr.Piece) {
		if seen[p] {
			return
		}
		seen[p] = true
		if p.Kind != lcr.ObjectTable {
			if obstacle, blocked := obstacles[p]; blocked {
				c.LeftOut = append(c.LeftOut, obstacle)
				return
			}
			for _, used := range c.resolve(p.Uses) {
				visit(used)
			}
			c.Pieces = append(c.Pieces, p)
			// A function can be created before what its text mentions.
			asked = append(asked, c.resolve(p.Mentions)...)
		}
		asked = append(asked, triggers[p.Key]...)
	}
	for i := 0; i < len(asked); i++ { //nolint:intrange // The list grows on the way.
		visit(asked[i])
	}
	return c
}

// isBare reports whether p says no more than that the source has an object with its ID.
func isBare(p *lcr.Piece) bool { return p.Key == "" }

func isTrigger(p *lcr.Piece) bool {
	return p.Kind == lcr.ObjectTrigger || p.Kind == lcr.ObjectTriggerState
}

func isView(p *lcr.Piece) bool {
	return p.Kind == lcr.ObjectView || p.Kind == lcr.ObjectMaterializedView
}

func (c *Choice) inRoute(p *lcr.Piece) bool {
	_, listed := c.scope.Tables[p.Name]
	return listed && p.Kind == lcr.ObjectTable
}

func (c *Choice) resolve(lists ...[]string) (pieces []*lcr.Piece) {
	for _, key := range slices.Concat(lists...) {
		if p := c.byKey[key]; p != nil {
			pieces = append(pieces, p)
		}
	}
	return pieces
}

// obstacles starts from what a route cannot offer, and spreads to all that needs it.
func (c *Choice) obstacles() map[*lcr.Piece]Omission {
	var blocked []Omission
	users := map[*lcr.Piece][]*lcr.Piece{}
	for _, p := range c.all {
		host := c.byKey[p.Host]
		switch {
		case p.Kind == lcr.ObjectTable && !c.inRoute(p):
			blocked = append(blocked, Omission{p, lacksTable, p})
		case p.Kind == lcr.ObjectTable && c.scope.Tables[p.Name].Changed:
			blocked = append(blocked, Omission{p, changedTable, p})
		case p.Kind == lcr.ObjectTable:
		case p.Kind == lcr.ObjectSequence && host != nil && c.scope.Tables[host.Name].Changed:
			// It moves with its table, and a second one under the old name would hand out the same values.
			blocked = append(blocked, Omission{p, changedTable, host})
		case isView(p) && c.scope.Selection.Excludes(p.Listing()):
			blocked = append(blocked, Omission{p, excludedView, p})
		case isTrigger(p) && host != nil && c.inRoute(host) && !c.scope.Tables[host.Name].Created:
			blocked = append(blocked, Omission{p, usersTable, host})
		default:
			for _, needed := range c.resolve(p.Uses, p.Mentions) {
				users[needed] = append(users[needed], p)
			}
		}
	}
	obstacles := map[*lcr.Piece]Omission{}
	for ; len(blocked) > 0; blocked = blocked[1:] {
		next := blocked[0]
		if _, known := obstacles[next.Piece]; known {
			continue
		}
		obstacles[next.Piece] = next
		for _, user := range users[next.Piece] {
			blocked = append(blocked, Omission{user, next.Reason, next.Cause})
		}
	}
	return obstacles
}

// relevant holds the chosen pieces, the route's tables and all that either refers to.
func (c *Choice) relevant() map[*lcr.Piece]bool {
	pending := slices.Clone(c.Pieces)
	for _, p := range c.all {
		if c.inRoute(p) {
			pending = append(pending, p)
		}
	}
	kept := map[*lcr.Piece]bool{}
	for ; len(pending) > 0; pending = pending[1:] {
		if p := pending[0]; !kept[p] {
			kept[p] = true
			if p.Kind != lcr.ObjectTable || c.inRoute(p) {
				pending = append(pending, c.resolve(p.Uses, p.Mentions)...)
			}
		}
	}
	return kept
}

// Wanted returns the pieces that a target may have to create or alter: the chosen, and what the tables need.
func (c *Choice) Wanted() []*lcr.Piece {
	kept := c.relevant()
	return slices.DeleteFunc(slices.Clone(c.all), func(p *lcr.Piece) bool { return !kept[p] || p.Kind == lcr.ObjectTable })
}

// Relevant returns what a target has to know. Choosing from it gives a narrower scope the same pieces as choosing
// from all. Of any other piece it has only the ID, so that a target can tell that one from one that was dropped.
func (c *Choice) Relevant() []lcr.Piece {
	kept := c.relevant()
	pieces := make([]lcr.Piece, len(c.all))
	for i, p := range c.all {
		if pieces[i] = *p; !kept[p] {
			pieces[i] = lcr.Piece{ID: p.ID}
		} else if p.Kind == lcr.ObjectTable && !c.inRoute(p) {
			pieces[i].Uses, pieces[i].Comments = nil, nil
		}
	}
	return pieces
}
