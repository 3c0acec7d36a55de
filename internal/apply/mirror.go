package apply

import (
	"context"
	"slices"
	"time"

	"github.com/rs/zerolog"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/offsets"
)

// insist asks for something newer once a mirror has brought no marker for too long. Snapshot does not repeat what
// its own cluster still has, though the mirror may have dropped it or never copied it.
func (m *markers) insist(ctx context.Context, request *lcr.Request) (*lcr.Request, error) {
	if patience := m.topics.Patience(); patience > 0 && time.Since(m.heardAt) > patience {
		// The trail stands still while the whole mirror does, so an outage costs one load at most.
		last, err := m.topics.LastBatch(ctx)
		if err != nil {
			return nil, err
		}
		if m.heardAt = time.Now(); last != nil && m.floor.Before(last.To.Commit.Next()) {
			m.floor, m.askedAt = last.To.Commit.Next(), time.Time{}
			zerolog.Ctx(ctx).Warn().Stringer("patience", patience).Msg("the mirror has brought no answer, so a newer one is asked for")
		}
	}
	raised := &lcr.Request{Inventory: request.Inventory, Floor: offsets.Later(request.Floor, m.floor), Tables: slices.Clone(request.Tables)}
	for i, need := range raised.Tables {
		raised.Tables[i].Floor = offsets.Later(need.Floor, m.floor)
	}
	return raised, nil
}
