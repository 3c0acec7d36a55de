package publish

import (
	"cmp"
	"slices"

	"github.com/millrace-db/millrace/internal/lcr"
)

// announcement is what an event trigger tells the watcher of one table.
type announcement struct {
	ID string   `json:"id"`
	At position `json:"at"`

	// With one of these, it has nothing else but perhaps a Family.
	Dropped   bool `json:"dropped"`
	Missed    bool `json:"missed"`    // a command may have changed the table, and was not announced
	Rewriting bool `json:"rewriting"` // the next announcement has to say so too

	sighting
	Rows       lcr.Rows `json:"rows"`
	Joined     bool     `json:"joined"` // the trigger has published it
	WantsFull  bool     `json:"wants_full"`
	OwnColumns []int    `json:"own_columns"` // those whose catalog rows the command's transaction wrote
}

func (a announcement) describesNothing() bool { return a.Dropped || a.Missed || a.Rewriting }

// foldAnnouncements brings the listing up to the last announcement, and notes any change on the way that none accounts for.
func (t *table) foldAnnouncements() {
	if t.Stored != nil {
		t.Revised = t.Stored.Revised
		if listed := *t.Stored; !listed.Removed {
			t.Listed = &listed
		}
	}
	var missed, rewriting bool
	for _, a := range t.Announcements {
		if a.Missed || a.Rewriting {
			missed, rewriting = missed || a.Missed, rewriting || a.Rewriting
			continue
		}
		switch t.Revised = max(t.Revised, a.At); {
		case a.Joined:
			t.Listed, t.Doubt = &record{Since: a.At, Reason: reasonSelected}, ""
		case a.Dropped || t.Listed == nil:
			continue
		case rewriting && a.Rows != lcr.RowsUnlogged:
			t.Doubt = reasonRewritten
		case missed || a.Shape.Triggers != t.Listed.Shape.Triggers:
			t.Doubt = cmp.Or(t.Doubt, a.breakSince(t.Listed.sighting))
		default:
			t.Doubt = cmp.Or(t.Doubt, a.unexplainedSince(t.Listed.Shape))
		}
		t.Listed.sighting, t.Listed.WantsFull = a.sighting, a.WantsFull
		missed, rewriting = false, false
	}
	if rewriting {
		t.Doubt = reasonRewritten
	}
	if t.Dropped && t.Listed != nil {
		t.Name = t.Listed.Name
	}
}

// unexplainedSince names a change that some other transaction must have made, or is empty.
// A superuser can keep event triggers from firing without leaving any other trace.
func (a announcement) unexplainedSince(old shape) string {
	for number, now := range a.Shape.Stamps {
		if now.Digest != old.Stamps[number].Digest && !slices.Contains(a.OwnColumns, number) {
			return reasonColumns
		}
	}
	switch {
	case a.Shape.Membership != old.Membership:
		return reasonPublication
	case a.Rows != lcr.RowsUnlogged && a.Shape.File != old.File && a.Shape.alteredColumnSince(old, a.OwnColumns):
		return reasonRewritten
	}
	return ""
}

// cameAndWent reports whether revisions have told a table's whole life, so that it needs no listing.
func (t table) cameAndWent() bool {
	return t.Stored == nil && slices.ContainsFunc(t.Announcements, func(a announcement) bool { return a.Dropped })
}

func (t table) announcementIDs() []string {
	ids := make([]string, len(t.Announcements))
	for i, a := range t.Announcements {
		ids[i] = a.ID
	}
	return ids
}
