package apply

import (
	"context"
	"sync"
	"time"

	"github.com/millrace-db/millrace/internal/offsets"
	"github.com/millrace-db/millrace/internal/retry"
)

// horizon keeps loads and revisions from mixing two versions of a type or a name on the target.
// A load waits until the main stream has passed it, unless it is the first thing that the
// target gets. In that case it has outrun the revisions below it, and they are left out.
type horizon struct {
	mu      sync.Mutex
	touched bool
	load    offsets.LSN // the newest that the target has begun
}

func (h *horizon) recall(tables []*Table) {
	for _, table := range tables {
		if h.touched = h.touched || table.Shape != nil; !table.ByHand {
			h.load = offsets.Later(h.load, table.LoadedAt)
		}
	}
}

// outruns reports whether a revision is to be left out. If not, the caller goes on to follow it.
func (h *horizon) outruns(revision offsets.LSN) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.touched = true
	return revision.Before(h.load)
}

// admitsEarly reports whether a load may begin ahead of the main stream. If so, the caller goes on to begin it.
func (h *horizon) admitsEarly(load offsets.LSN) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.touched {
		h.touched, h.load = true, load
	}
	return h.load == load
}

// awaitMain has the wave wait until the main stream has committed everything below lsn.
func (t *tenure) awaitMain(lsn offsets.LSN) error {
	return t.wave.idly(func(ctx context.Context) error {
		return retry.Until(ctx, 5*time.Millisecond, func() (bool, error) { return !t.current().At.Commit.Before(lsn), nil })
	})
}
