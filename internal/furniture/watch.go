package furniture

import (
	"slices"

	"github.com/millrace-db/millrace/internal/lcr"
)

// Watch comes before NoteRevision. Once the revision is settled, news returns one of the route's objects
// other than tables that it has created, changed or dropped, if there is any. Most of its pieces are as they were.
func (l *Ledger) Watch(revision *lcr.Revision) (news func() *lcr.Piece) {
	ids := slices.Clone(revision.DroppedPieces)
	for _, p := range revision.Pieces {
		ids = append(ids, p.ID)
	}
	before := map[int64]Entry{}
	for _, id := range ids {
		if e := l.Entry(id); e != nil {
			before[id] = *e
		}
	}
	return func() *lcr.Piece {
		for _, id := range ids {
			if e, was := l.Entry(id), before[id]; e != nil && e.Followed && !e.isTable() && (e.Gone != was.Gone || e.Wanted.Name != was.Wanted.Name ||
				!slices.Equal(e.Wanted.Create, was.Wanted.Create) || !slices.Equal(e.Wanted.Comments, was.Wanted.Comments)) {
				return &e.Wanted
			}
		}
		return nil
	}
}
