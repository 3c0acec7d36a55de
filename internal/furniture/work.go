package furniture

import (
	"slices"

	"github.com/millrace-db/millrace/internal/lcr"
)

// Unseen returns the entries whose objects have to be looked for before anything is created.
func (r *Round) Unseen() []*Entry {
	if r.Whole {
		return r.Select(func(e *Entry) bool { return !e.Gone && (!e.isTable() || e.Standing == "") })
	}
	unseen := r.Select(func(e *Entry) bool {
		return !e.Gone && !e.isTable() && (!e.Holds() || !r.waits(e)) &&
			(e.Standing == "" || e.Followed && (e.Standing == Owed || e.Former != nil) && r.due(e))
	})
	seen := map[*Entry]bool{}
	for _, e := range unseen {
		seen[e] = true
	}
	for i := 0; i < len(unseen); i++ {
		for _, used := range r.live(unseen[i].Wanted.Uses) {
			if !seen[used] && !used.isTable() && !r.waits(used) {
				seen[used], unseen = true, append(unseen, used)
			}
		}
	}
	return unseen
}

// Work returns what is to be created or, if the target Holds it, altered: each after those that it uses.
// What someone has dropped comes back only with a fresh table that it rests on, for something else
// that is due, or if every table is fresh.
func (r *Round) Work() []*Entry {
	pending := r.Select(func(e *Entry) bool { return !e.Gone && r.changes(e) && r.due(e) })
	work, chosen := map[*Entry]bool{}, map[*Entry]bool{}
	for _, e := range pending {
		work[e] = true
	}
	create := func(e *Entry) {
		host := r.byKey[e.Wanted.Host]
		onUsersView := isTrigger(&e.Wanted) && host != nil && !host.isTable() && host.Standing == Found
		if !work[e] && !e.Holds() && !e.Outdated && len(e.Wanted.Create) > 0 && !onUsersView && !r.waits(e) {
			work[e], pending = true, append(pending, e)
		}
	}
	if r.Objects {
		fresh := r.fresh()
		for _, p := range r.Choice.Pieces {
			e := r.byKey[p.Key]
			if chosen[e] = true; fresh[e] || e.Standing == Owed && r.due(e) {
				create(e)
			}
		}
	}
	for i := 0; i < len(pending); i++ { //nolint:intrange // The list grows on the way.
		e := pending[i]
		for _, needed := range r.live(e.Wanted.Uses, e.Wanted.Mentions) {
			// A change needs no more than it has gained, but rows may depend on it whatever the route chooses.
			gained := needed.Standing == Owed && !isView(&needed.Wanted) && !isOwned(&needed.Wanted) && !r.restsOnTables(needed)
			if gained || chosen[needed] && !e.Holds() {
				create(needed)
			}
		}
	}
	return r.ordered(pending, func(e *Entry) *lcr.Piece { return &e.Wanted })
}

func (r *Round) restsOnTables(e *Entry) bool {
	return slices.ContainsFunc(r.live(e.Wanted.Uses), func(used *Entry) bool { return used.isTable() && !used.Plain })
}

// fresh holds the chosen entries that rest on a table which has not been furnished yet.
func (r *Round) fresh() map[*Entry]bool {
	if !r.Whole {
		return nil
	}
	fresh, all := map[*Entry]bool{}, true
	for _, table := range r.Scope.Tables {
		all = all && table.Fresh
	}
	for _, p := range r.Choice.Pieces {
		fresh[r.byKey[p.Key]] = all || slices.ContainsFunc(r.live(p.Uses), func(used *Entry) bool {
			return fresh[used] || used.isTable() && r.Scope.Tables[used.Wanted.Name].Fresh
		})
	}
	return fresh
}

// ordered puts each entry after those that a version of it uses.
func (l *Ledger) ordered(entries []*Entry, version func(*Entry) *lcr.Piece) (ordered []*Entry) {
	left := make(map[*Entry]bool, len(entries))
	for _, e := range entries {
		left[e] = true
	}
	seen := map[*Entry]bool{}
	var visit func(e *Entry)
	visit = func(e *Entry) {
		if e == nil || seen[e] || e.isTable() {
			return
		}
		seen[e] = true
		for _, key := range version(e).Uses {
			visit(l.byKey[key])
		}
		if left[e] {
			ordered = append(ordered, e)
		}
	}
	for _, e := range entries {
		visit(e)
	}
	return ordered
}

// Misnamed returns the chosen entries that cannot be created, because their statements are from before a rename.
func (r *Round) Misnamed() (entries []*Entry) {
	for _, p := range r.Choice.Pieces {
		if e := r.byKey[p.Key]; r.Objects && e.Outdated && e.Standing == Owed && !isOwned(p) {
			entries = append(entries, e)
		}
	}
	return entries
}
