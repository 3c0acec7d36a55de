package apply

import (
	"testing"

	"github.com/millrace-db/millrace/internal/offsets"
)

func TestAnOrderDoesNotTakeAJournalBack(t *testing.T) {
	order, reached := Order{At: offsets.LSN{Low: 10}}, offsets.LSN{Low: 20}
	for want, session := range map[offsets.LSN]Session{reached: struct{ Journal }{}, order.At: struct{ Database }{}} {
		route := &tenure{admin: session}
		route.progress.Store(&Progress{Checkpoint: offsets.Checkpoint{Cursor: offsets.StartAt(reached)}})
		if got := route.orderedFloor(&Table{Phase: Streaming}, order); got != want {
			t.Errorf("%T may take a load from %s on, want %s", session, got, want)
		}
	}
}
