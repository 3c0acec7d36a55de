package apply

import (
	"fmt"
	"testing"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/offsets"
	"github.com/millrace-db/millrace/internal/rules"
	"github.com/millrace-db/millrace/internal/selection"
)

func listingSince(table string, since uint64) lcr.Listing {
	return lcr.Listing{ID: 1, Name: lcr.Name{Schema: "public", Table: table}, Since: offsets.LSN{Low: since}}
}

func removed(listing lcr.Listing) lcr.Listing {
	listing.Removed = true
	return listing
}

// rosterIn has one table, listed at 10, loaded at 20 and caught up to 30. Without a phase it has none.
func rosterIn(t *testing.T, phase Phase) roster {
	wanted, err := selection.Parse([]string{"public.*", "!public.tmp"})
	if err != nil {
		t.Fatal(err)
	}
	if phase == "" {
		return newRoster(wanted, nil)
	}
	return newRoster(wanted, []*Table{{Listing: listingSince("t", 10), Phase: phase, LoadedAt: offsets.LSN{Low: 20}, From: offsets.LSN{Low: 30}}})
}

func TestRosterReconcile(t *testing.T) {
	type listings = []lcr.Listing
	for name, c := range map[string]struct {
		phase  Phase
		listed listings
		want   string
	}{
		"new":                       {"", listings{listingSince("t", 10)}, "waiting since 10"},
		"new, not selected":         {"", listings{listingSince("tmp", 10)}, ""},
		"new, removed":              {"", listings{removed(listingSince("t", 10))}, ""},
		"an older listing":          {Loading, listings{listingSince("t", 5)}, "loading since 10"},
		"changed as of its load":    {Loading, listings{listingSince("t", 20)}, "loading since 20"},
		"changed after its load":    {CatchingUp, listings{listingSince("t", 21)}, "waiting since 21"},
		"renamed out of the route":  {Loading, listings{listingSince("tmp", 21)}, ""},
		"removed":                   {Waiting, listings{removed(listingSince("t", 10))}, ""},
		"no longer listed":          {CatchingUp, nil, ""},
		"streaming, and changed":    {Streaming, listings{listingSince("t", 40)}, "streaming since 10"},
		"streaming, and not listed": {Streaming, nil, "streaming since 10"},
	} {
		r := rosterIn(t, c.phase)
		a := r.reconcile(&lcr.Inventory{Listings: c.listed})
		if before := r.tables[1]; before != nil && (before.Phase != c.phase || before.Since.Low != 10) {
			t.Errorf("%s: the roster changed before the target stored the amendment", name)
		}
		r.amend(a)
		got := ""
		if table := r.tables[1]; table != nil {
			got = fmt.Sprintf("%s since %d", table.Phase, table.Since.Low)
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestRosterLapsed(t *testing.T) {
	r := rosterIn(t, Streaming)
	missing, unselected := &Table{Listing: listingSince("u", 10), Missing: true}, &Table{Listing: listingSince("tmp", 10)}
	missing.ID, unselected.ID = 2, 3
	r.amend(amendment{save: []*Table{unselected, missing}})
	if got := r.lapsed(rules.Set{}); len(got) != 2 || got[0] != missing || got[1] != unselected {
		t.Errorf("got %v", got)
	}
}
