package furniture

import "github.com/millrace-db/millrace/internal/lcr"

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
