package pipeline

import (
	"testing"
	"time"

	"github.com/millrace-db/millrace/internal/apply"
	"github.com/millrace-db/millrace/internal/offsets"
)

func TestLagGoesOnFromWhatTheTrailLastSaid(t *testing.T) {
	var clock lagClock
	for _, step := range []struct {
		name                  string
		position              uint64
		stored, byTrail, want int64
	}{
		{"an idle source", 200, 10, 5000, 5000},
		{"Kafka is down", 200, 10, 0, 5000},
		{"the target has moved on", 300, 6000, 0, 6000},
		{"the target is restored from a backup", 100, 5, 0, 5},
	} {
		progress := &apply.Progress{AsOf: time.Unix(step.stored, 0)}
		progress.Cursor = offsets.StartAt(offsets.LSN{Low: step.position})
		var byTrail time.Time
		if step.byTrail > 0 {
			byTrail = time.Unix(step.byTrail, 0)
		}
		if got := clock.asOf(byTrail, progress).Unix(); got != step.want {
			t.Errorf("%s: got %d, want %d", step.name, got, step.want)
		}
	}
}
