package apply

import (
	"time"

	"github.com/millrace-db/millrace/internal/offsets"
)

const (
	// A spread that is over sooner than this has cost more than it gained.
	worthwhileSpread = time.Second
	leastAlone       = 100 * time.Millisecond
	fewestAlone      = 50 // changes
	mostWariness     = 9
)

// solitude decides how long a lead works alone between two spreads. Barriers come in bursts, so the
// time doubles while spreads are cut short: a route that has nothing else runs about as one lane would.
type solitude struct {
	through  offsets.LSN // the lanes cannot pass the transactions below this
	since    time.Time   // zero once the lanes are due again
	wariness int
}

// begin follows a spread that lasted so long, and whose lanes cannot get to through.
func (s *solitude) begin(now time.Time, lasted time.Duration, troubled bool, through offsets.LSN) {
	if troubled || lasted < worthwhileSpread {
		s.wariness = min(s.wariness+1, mostWariness)
	} else {
		s.wariness = 0
	}
	s.since, s.through = now, offsets.Later(s.through, through)
}

func (s *solitude) end() { s.since = time.Time{} }

// quota is how many changes end it, if they come before its time is up.
func (s *solitude) quota() int { return fewestAlone << s.wariness }

func (s *solitude) timeIsUp(now time.Time, at offsets.LSN) bool {
	return !at.Before(s.through) && now.Sub(s.since) >= leastAlone<<s.wariness
}
