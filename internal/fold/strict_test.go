package fold

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/millrace-db/millrace/internal/lcr"
)

// accepts reports whether a target with these rows takes a net, and returns its rows afterwards.
func (m *model) accepts(rows []row, net Net) ([]row, bool) {
	after, err := m.write(slices.Clone(rows), net)
	for i, r := range after {
		if len(m.Key) > 0 && m.find(after, r) != i {
			return nil, false
		}
	}
	occupied := slices.ContainsFunc(net.Vacated, func(r lcr.Row) bool { return m.find(after, decode(r)) >= 0 })
	return after, err == nil && !occupied && !net.Lossy
}

func TestStrictFoldHidesNoMissingRowOrDuplicate(t *testing.T) {
	failures := 0
	for seed := range uint64(5000) {
		random := rand.New(rand.NewPCG(seed, 1))
		m := newModel(random)
		m.Strict = true
		// The target stays as the source was a few changes before the run.
		var target []row
		for i := range 8 {
			if m.step(random); i == 5 {
				target = slices.Clone(m.rows)
			}
		}
		changes := make([]Change, 2+random.IntN(12))
		rows, fits := target, true
		for i := range changes {
			if changes[i] = m.step(random); fits {
				rows, fits = m.accepts(rows, Fold(changes[i : i+1])[0])
			}
		}
		if fits {
			continue
		}
		failures++
		if _, accepted := m.accepts(target, Fold(changes)[0]); accepted {
			t.Fatalf("seed %d, key %v: the fold fits, and the changes do not", seed, m.Key)
		}
	}
	if failures < 1000 {
		t.Errorf("only %d runs met an error", failures)
	}
}
