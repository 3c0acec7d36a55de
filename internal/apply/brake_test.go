package apply

import (
	"fmt"
	"testing"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/offsets"
)

func TestCutAt(t *testing.T) {
	lsn := func(n uint64) offsets.LSN { return offsets.LSN{Low: n} }
	at := func(commit, place uint64) offsets.Position {
		return offsets.Position{Commit: lsn(commit), Place: place}
	}
	batch := func(from, to offsets.Position, spans ...[2]uint64) *lcr.Batch {
		b := &lcr.Batch{Span: offsets.Span{From: from, To: to}}
		for _, span := range spans {
			b.Transactions = append(b.Transactions, lcr.Transaction{Commit: offsets.Commit{LSN: lsn(span[0])}, End: lsn(span[1])})
		}
		return b
	}
	show := func(b *lcr.Batch) string {
		if b == nil {
			return "-"
		}
		return fmt.Sprintf("%d..%d:%d", b.From.Commit.Low, b.To.Commit.Low, len(b.Transactions))
	}
	whole := batch(at(10, 0), at(50, 0), [2]uint64{20, 25}, [2]uint64{25, 30})
	split := batch(at(20, 7), at(40, 3), [2]uint64{20, 25}, [2]uint64{40, 0})
	for _, c := range []struct {
		batch *lcr.Batch
		limit uint64
		want  string
	}{
		{whole, 0, "- 10..50:2"},
		{whole, 10, "- 10..50:2"},
		{whole, 20, "10..20:0 20..50:2"},
		{whole, 22, "10..25:1 25..50:1"},
		{whole, 25, "10..25:1 25..50:1"},
		{whole, 40, "10..40:2 40..50:0"},
		{whole, 50, "10..50:2 -"},
		{split, 0, "20..25:1 25..40:1"},
		{split, 40, "20..40:1 40..40:1"},
		{split, 41, "20..40:2 -"},
		{batch(at(20, 7), at(20, 9), [2]uint64{20, 0}), 0, "20..20:1 -"},
	} {
		if below, rest := cutAt(c.batch, lsn(c.limit)); show(below)+" "+show(rest) != c.want {
			t.Errorf("%s at %d: got %s %s, want %s", show(c.batch), c.limit, show(below), show(rest), c.want)
		}
	}
}
