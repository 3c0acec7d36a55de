package furniture

import (
	"slices"

	"github.com/millrace-db/millrace/internal/lcr"
)

// Situation is how a route stands when it sets to work on its objects. Tables go by their IDs.
type Situation struct {
	// Scope has the tables that objects can rest on now, by the ledger's names. It is nil at the start of a load.
	Scope   *Scope
	Objects bool           // the route creates what it chooses
	Routed  []int64        // all of its tables
	Awaited map[int64]bool // those that a load is yet to bring up to date
	Busy    map[int64]bool // those that are about to follow the present command
	Retry   bool           // what could not be done before is tried again
	Whole   bool           // every object is looked for
}

// Round decides one pass over a route's objects: first what leaves or changes its name, then what comes or changes.
type Round struct {
	*Ledger
	Situation
	Choice Choice
}

// Begin has the route follow what it now chooses or needs.
func (l *Ledger) Begin(s Situation) *Round {
	r := &Round{Ledger: l, Situation: s}
	var claimed []*Entry
	for _, id := range s.Routed {
		if e := l.Entry(id); e != nil && !e.Gone {
			claimed = append(claimed, e)
		}
	}
	if s.Scope != nil {
		pieces := make([]*lcr.Piece, 0, len(l.entries))
		for _, e := range l.entries {
			if e.Gone {
				continue
			}
			if pieces = append(pieces, &e.Wanted); e.isTable() && r.enter(e) && e.Parent {
				claimed = append(claimed, e)
			}
		}
		r.Choice = choose(pieces, *s.Scope)
	}
	for _, e := range claimed {
		l.claim(e.Wanted.Uses)
	}
	for _, e := range l.entries {
		if e.Former != nil && !e.Gone && !e.isTable() {
			l.claimNeeds(e)
		}
	}
	if s.Objects {
		for _, p := range r.Choice.Pieces {
			l.claim([]string{p.Key})
		}
	}
	return r
}

// claim follows objects with all that they need, short of tables and views, which come only by choice.
func (l *Ledger) claim(keys []string) {
	for _, key := range keys {
		e := l.byKey[key]
		if e == nil || e.Followed || e.Gone || e.isTable() {
			continue
		}
		e.Followed, e.tried = true, false
		l.Touch(e)
		l.claimNeeds(e)
	}
}

func (l *Ledger) claimNeeds(e *Entry) {
	for _, needed := range l.live(e.Wanted.Uses, e.Wanted.Mentions) {
		if !isView(&needed.Wanted) {
			l.claim([]string{needed.Wanted.Key})
		}
	}
}

// enter notes how the route has a table, and reports whether it does. Only one that Millrace created gets comments.
func (r *Round) enter(e *Entry) bool {
	table, found := r.Scope.Tables[e.Wanted.Name]
	if !found {
		return false
	}
	if e.Plain == table.Changed || e.Seat != e.Wanted.Name {
		e.Plain, e.Seat = !table.Changed, e.Wanted.Name
		r.Touch(e)
	}
	if table.Created && (e.Standing != Made || table.Fresh) {
		e.Standing, e.Followed, e.Former = Made, true, new(e.Wanted)
		e.Former.Comments = nil
		r.Touch(e)
	}
	return true
}

func (r *Round) due(e *Entry) bool { return r.Retry || !e.tried }

// waits reports whether an entry's new version speaks of a table as the present command is yet to leave it.
func (r *Round) waits(e *Entry) bool {
	if len(r.Busy) == 0 || e.Gone {
		return false
	}
	// Rows may follow at once, so a type waits for nothing but a table's name.
	isType := e.Wanted.Kind == lcr.ObjectComposite || e.Wanted.Kind == lcr.ObjectDomain
	return slices.ContainsFunc(r.live(e.Wanted.Uses, []string{e.Wanted.Host, e.Applied().Host}), func(used *Entry) bool {
		return r.Busy[used.Wanted.ID] && (!isType || used.Seat != used.Wanted.Name)
	})
}

func (r *Round) changes(e *Entry) bool {
	return (e.Gone || e.Former != nil) && e.Holds() && e.Followed && !e.isTable() && !r.waits(e)
}

// Changing returns the target's objects that are to be dropped or altered, each before those that it uses.
func (r *Round) Changing() []*Entry {
	inTheWay := map[*Entry]bool{}
	for _, clash := range r.Clashes() {
		inTheWay[clash.Holder] = true
	}
	ordered := r.ordered(r.Select(func(e *Entry) bool { return r.changes(e) && (r.due(e) || inTheWay[e]) }), (*Entry).Applied)
	slices.Reverse(ordered)
	return ordered
}

// Moves reports whether the target's object has yet to take its new name.
func (e *Entry) Moves() bool {
	return !e.Gone && e.Former != nil && differentlyNamed(e.Former, &e.Wanted)
}

// Clash is an object on the target that is on its way out of a name, and another that is to have that name.
type Clash struct{ Holder, Heir *Entry }

// slot is a name that only one object can have, but for routines with other arguments.
type slot struct {
	space lcr.ObjectKind
	name  lcr.Name
	own   string
}

func slotOf(p *lcr.Piece) slot {
	switch p.Kind {
	case lcr.ObjectTable, lcr.ObjectView, lcr.ObjectMaterializedView, lcr.ObjectSequence,
		lcr.ObjectEnum, lcr.ObjectDomain, lcr.ObjectComposite, lcr.ObjectRange:
		return slot{space: lcr.ObjectType, name: p.Name}
	case lcr.ObjectTrigger:
		return slot{p.Kind, lcr.Name{Table: p.Host}, p.Arguments}
	case lcr.ObjectExtension:
		return slot{space: p.Kind, own: p.Arguments}
	}
	return slot{space: p.Kind, name: p.Name}
}

// Clashes may include routines that differ in their arguments.
func (r *Round) Clashes() (clashes []Clash) {
	holders := map[slot][]*Entry{}
	for _, e := range r.entries {
		if (e.Gone || e.Moves()) && r.changes(e) {
			holders[slotOf(e.Applied())] = append(holders[slotOf(e.Applied())], e)
		}
	}
	if len(holders) == 0 {
		return nil
	}
	for _, heir := range r.entries {
		for _, holder := range holders[slotOf(&heir.Wanted)] {
			if !heir.Gone && holder != heir && (heir.isTable() || heir.Moves() || !heir.Holds()) {
				clashes = append(clashes, Clash{holder, heir})
			}
		}
	}
	return clashes
}

// Unseen returns the entries whose objects have to be looked for before anything is created.
func (r *Round) Unseen() []*Entry {
	if r.Whole {
		return r.Select(func(e *Entry) bool { return !e.Gone && (!e.isTable() || e.Standing == "") })
	}
	unseen := r.Select(func(e *Entry) bool {
		return !e.Gone && !e.isTable() && !(e.Holds() && r.waits(e)) &&
			(e.Standing == "" || e.Followed && (e.Standing == Owed || e.Former != nil) && r.due(e))
	})
	seen := map[*Entry]bool{}
	for _, e := range unseen {
		seen[e] = true
	}
	for i := 0; i < len(unseen); i++ { //nolint:intrange // The list grows on the way.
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

// Footing is how far the tables under a view, a trigger or a routine are what its text takes them for.
type Footing int

// The footings, from the best.
const (
	Firm     Footing = iota
	Shifting         // a load is about to change one, so the text may be tried now and has to be again
	Absent           // a first load is yet to bring one
	Foreign          // one is not in the route, or rules change its names
)

// Footing returns the worst among the tables that an entry uses.
func (r *Round) Footing(e *Entry) (worst Footing) {
	if !isView(&e.Wanted) && e.Wanted.Kind != lcr.ObjectTrigger && e.Wanted.Kind != lcr.ObjectFunction {
		return Firm
	}
	for _, used := range r.live(e.Wanted.Uses) {
		switch awaited := r.Scope == nil || r.Awaited[used.Wanted.ID]; {
		case !used.isTable():
		case awaited && used.Plain:
			worst = max(worst, Shifting)
		case awaited:
			worst = max(worst, Absent)
		case !used.Plain:
			worst = Foreign
		}
	}
	return worst
}

// Commented returns the route's tables whose comments may have changed.
func (r *Round) Commented() []*Entry {
	return r.Select(func(e *Entry) bool {
		return e.Former != nil && e.isTable() && !e.Gone && r.Objects && r.Scope.Tables[e.Wanted.Name].Created
	})
}

// Attempted keeps entries that are still behind from being tried again before the next Retry.
func (r *Round) Attempted(entries []*Entry) {
	if r.Scope == nil || len(r.Busy) > 0 {
		return
	}
	for _, e := range entries {
		e.tried = true
	}
}
