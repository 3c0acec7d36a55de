package furniture

import (
	"reflect"
	"slices"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/offsets"
)

// noting takes what a source says of its objects, as of all transactions below at.
type noting struct {
	*Ledger
	at      offsets.LSN
	keys    map[string]string // the ledger's, by the source's
	taken   map[*Entry]bool
	renamed map[string]bool
}

func (l *Ledger) noting(pieces []lcr.Piece, at offsets.LSN) *noting {
	n := &noting{Ledger: l, at: at, keys: map[string]string{}, taken: map[*Entry]bool{}, renamed: map[string]bool{}}
	for _, p := range pieces {
		n.keys[p.Key] = keyOf(p.ID)
	}
	return n
}

// NoteLoad takes all of a source's objects as of a load's LSN. Whatever the ledger knows of a later time stands.
func (l *Ledger) NoteLoad(pieces []lcr.Piece, at offsets.LSN) {
	if at.Before(l.Loaded) {
		return
	}
	l.Loaded = at
	n, listed := l.noting(pieces, at), map[*Entry]bool{}
	for _, p := range pieces {
		e := l.Entry(p.ID)
		switch {
		case isBare(&p) && e == nil:
		case isBare(&p):
			if !e.Outdated && !at.Before(e.At) {
				e.Outdated = true
				l.Touch(e)
			}
		case e == nil || !at.Before(e.At):
			e = n.take(p)
		case e.Partial && !e.Gone:
			p.Name, n.at = e.Wanted.Name, e.At
			n.take(p)
			n.at = at
		}
		listed[e] = true
	}
	for _, e := range l.entries {
		if !listed[e] && !e.Gone && !at.Before(e.At) {
			n.drop(e)
		}
	}
	n.carryOver()
	l.prune()
}

// NoteRevision takes what a command did in the transaction that committed at an LSN.
func (l *Ledger) NoteRevision(revision *lcr.Revision, commit offsets.LSN) {
	if commit.Before(l.Loaded) {
		return
	}
	n, whole := l.noting(revision.Pieces, commit.Next()), TablesOf(revision)
	for _, p := range revision.Pieces {
		// A table uses at least its schema, unless the source gives only its name.
		if p.Kind == lcr.ObjectTable && !whole[p.ID] && len(p.Uses) == 0 {
			n.takeName(p)
			continue
		}
		e := n.take(p)
		if e.isTable() && e.Standing == "" {
			// If the target has one of that name, it may be a dropped table that the route keeps.
			e.Standing = Owed
		}
		if whole[p.ID] || p.Kind == lcr.ObjectSequence {
			e.Unlinked = true
			l.Touch(e)
		}
	}
	for _, parent := range revision.Parents {
		if e := l.Entry(int64(parent.Listing.ID)); e != nil {
			e.Parent = true
		}
	}
	for _, id := range revision.DroppedPieces {
		n.drop(l.open(id))
	}
	for _, id := range revision.Dropped {
		n.drop(l.open(int64(id)))
	}
	n.carryOver()
}

// TablesOf returns the IDs of the tables that a revision creates or changes.
func TablesOf(revision *lcr.Revision) map[int64]bool {
	ids := map[int64]bool{}
	for _, tables := range [][]lcr.RevisedTable{revision.Tables, revision.Parents} {
		for i := range tables {
			ids[int64(tables[i].Listing.ID)] = true
		}
	}
	return ids
}

// Reseat notes that a revision's tables are about to take their new names on the target.
func (l *Ledger) Reseat(tables map[int64]bool) {
	for id := range tables {
		if e := l.Entry(id); e != nil && e.Seat != e.Wanted.Name {
			e.Seat = e.Wanted.Name
			l.Touch(e)
		}
	}
}

// Seed starts an entry from what a table's definition says of it, for a route that began without a load.
func (l *Ledger) Seed(need *lcr.Object) {
	e := l.open(need.ID)
	e.Standing, e.Followed = Found, true
	p := &e.Wanted
	p.Kind, p.Name, p.Arguments = need.Kind, lcr.Name{Schema: need.Schema, Table: need.Name}, need.Arguments
	if need.Schema == "" {
		p.Name = lcr.Name{Schema: need.Name}
	}
	p.Label = p.Name.String()
	for _, text := range need.Labels {
		p.Labels = append(p.Labels, lcr.Label{Text: text})
	}
	for _, field := range need.Fields {
		p.Fields = append(p.Fields, lcr.Member{Number: field.Number, Name: field.Name, Type: field.Type})
	}
	l.Touch(e)
}

// translate gives the ledger's keys for the source's.
func (n *noting) translate(keys ...string) (translated []string) {
	for _, key := range keys {
		if key == "" {
			continue
		}
		if known, found := n.keys[key]; found {
			translated = append(translated, known)
		} else if i := slices.IndexFunc(n.entries, func(e *Entry) bool { return e.SourceKey == key && !e.Gone }); i >= 0 {
			translated = append(translated, n.entries[i].Wanted.Key)
		}
	}
	return translated
}

func (n *noting) take(p lcr.Piece) *Entry {
	e, sourceKey, hosts := n.open(p.ID), p.Key, n.translate(p.Host)
	p.Key, p.Host, p.Uses, p.Mentions = e.Wanted.Key, "", n.translate(p.Uses...), n.translate(p.Mentions...)
	if len(hosts) > 0 {
		p.Host = hosts[0]
	}
	if len(p.Create) == 0 && len(e.Wanted.Create) > 0 && p.Kind == e.Wanted.Kind && !e.Gone {
		return e // The source could not read it just then.
	}
	n.taken[e] = true
	if !e.Gone && !e.Outdated && !e.Partial && reflect.DeepEqual(&p, &e.Wanted) {
		return e
	}
	switch known := &e.Wanted; {
	case known.Kind != p.Kind || e.Gone && !e.Holds():
		n.Abandon(e)
		e.Followed, e.Seat = false, lcr.Name{}
	case differentlyNamed(known, &p):
		n.renamed[p.Key], e.Renamed = true, n.at
	}
	e.want(p)
	e.SourceKey, e.At, e.Gone, e.Outdated, e.Partial = sourceKey, n.at, false, false, false
	n.Touch(e)
	return e
}

// takeName leaves the rest of a table's entry, and its At, to whatever says more.
func (n *noting) takeName(p lcr.Piece) {
	e := n.Entry(p.ID)
	if e == nil || !e.isTable() {
		n.take(p).Partial = true
		return
	}
	if n.taken[e] = true; e.Wanted.Name != p.Name {
		n.renamed[e.Wanted.Key], e.Renamed = true, n.at
		e.Wanted.Name, e.Wanted.Label, e.SourceKey = p.Name, p.Label, p.Key
		n.Touch(e)
	}
}

// differentlyNamed ignores what changes only because something else is renamed: a routine's arguments and a trigger's table.
func differentlyNamed(a, b *lcr.Piece) bool {
	if isTrigger(a) {
		return a.Arguments != b.Arguments
	}
	return a.Name != b.Name
}

func (e *Entry) want(p lcr.Piece) {
	if !e.Followed && !e.isTable() && differentlyNamed(&e.Wanted, &p) {
		e.Standing = ""
	}
	e.diverge()
	if e.Wanted = p; e.Former != nil && isOwned(&p) {
		e.Former.Name, e.Former.Options = p.Name, p.Options
	}
	if e.isTable() && e.Seat == (lcr.Name{}) {
		e.Seat = p.Name
	}
}

func (n *noting) drop(e *Entry) {
	e.Gone, e.At, e.Unlinked, e.tried, e.warned = true, n.at, e.Wanted.Kind == lcr.ObjectSequence, false, false
	if !e.Holds() || !e.Followed || e.isTable() {
		n.Release(e)
	}
	n.Touch(e)
}

// carryOver passes renames and drops on to what rests on them, since a source need not mention that.
func (n *noting) carryOver() {
	for _, e := range n.entries {
		if e.Gone {
			continue
		}
		if isTrigger(&e.Wanted) {
			if host := n.byKey[e.Wanted.Host]; host != nil && host.Gone {
				n.drop(e)
				continue
			}
		}
		if !n.taken[e] && len(n.renamed) == 0 {
			continue
		}
		for _, used := range n.live(e.Wanted.Uses) {
			if !n.at.Before(used.Renamed) && (n.taken[e] || !n.renamed[used.Wanted.Key]) {
				continue
			}
			if used.Wanted.Kind == lcr.ObjectSchema && !isTrigger(&e.Wanted) && n.liesIn(e, used) {
				moved := e.Wanted
				moved.Name.Schema = used.Wanted.Name.Schema
				e.want(moved)
				e.Renamed = offsets.Later(e.Renamed, used.Renamed)
			}
			e.Outdated = true
			n.Touch(e)
		}
	}
}

// liesIn tells an entry's own schema from any other that its definition names.
func (n *noting) liesIn(e, schema *Entry) bool {
	return !slices.ContainsFunc(n.live(e.Wanted.Uses), func(other *Entry) bool {
		return other != schema && other.Wanted.Kind == lcr.ObjectSchema && other.Wanted.Name.Schema == e.Wanted.Name.Schema
	})
}
