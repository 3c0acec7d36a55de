package apply

import (
	"errors"
	"testing"
)

func TestSweepIsInOrderAndNotQuadratic(t *testing.T) {
	const n = 100_000
	for _, every := range []int{1, 2, 7, 1000, n - 1, 2 * n} {
		bad := func(at int) bool { return at%every == every-1 }
		next, work := 0, 0
		err := sweep(n, func(from, to int) error {
			work += to - from
			for at := from; at < to; at++ {
				if bad(at) {
					return &Rejection{Cause: errors.New("refused")}
				}
			}
			if from != next {
				t.Fatalf("wrote from %d, want %d", from, next)
			}
			next = to
			return nil
		}, func(at int, _ *Rejection) error {
			if at != next || !bad(at) {
				t.Fatalf("resolved %d, and %d is next", at, next)
			}
			next++
			return nil
		})
		if err != nil || next != n || work > 6*n {
			t.Errorf("an error in every %d: reached %d by sending %d, with error %v", every, next, work, err)
		}
	}
}
