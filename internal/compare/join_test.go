package compare

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"
)

// Whatever the budget, making the target's rows as the mismatches say gives the source's, and touches no row that was right.
func TestJoinMendsExactly(t *testing.T) {
	for _, keyed := range []bool{true, false} {
		for _, budget := range []int{joinBudget, 20_000, 1000} {
			t.Run(fmt.Sprint(keyed, budget), func(t *testing.T) {
				random := rand.New(rand.NewPCG(uint64(budget), 0))
				source, target, places := map[string]int{}, map[string]int{}, map[string]string{}
				for id := range 1000 {
					for _, side := range []map[string]int{source, target} {
						if copies := random.IntN(4); copies > 0 && keyed {
							side[fmt.Sprint(id, "\t", random.IntN(2))] = 1
						} else if copies > 0 {
							side[fmt.Sprint(id, "\t", random.IntN(2))] = copies
						}
					}
				}
				mended, added, removed := maps.Clone(target), map[string]bool{}, map[string]bool{}
				l := newLayout([]column{{name: "id", inKey: keyed}, {name: "value"}})
				j := newJoin(&l, budget, func(m mismatch) error {
					if m.target != nil {
						row := places[string(m.place)]
						delete(places, string(m.place))
						mended[row], removed[row] = mended[row]-1, true
					}
					if row := string(m.source); m.source != nil {
						mended[row], added[row] = mended[row]+1, true
					}
					return nil
				})
				defer j.close()
				feed(t, source, func(row string) error { return j.addSource([]byte(row)) })
				feed(t, target, func(row string) error {
					place := fmt.Sprint(len(places), random.Uint64())
					places[place] = row
					return j.addTarget([]byte(place + "\t" + row))
				})
				if err := j.finish(); err != nil {
					t.Fatal(err)
				}
				if maps.DeleteFunc(mended, func(_ string, copies int) bool { return copies == 0 }); !maps.Equal(mended, source) {
					t.Error("the mended rows are not the source's")
				}
				for row := range added {
					if removed[row] {
						t.Errorf("%q was both removed and added", row)
					}
				}
			})
		}
	}
}

func feed(t *testing.T, rows map[string]int, add func(string) error) {
	t.Helper()
	for row, copies := range rows {
		for range copies {
			if err := add(row); err != nil {
				t.Fatal(err)
			}
		}
	}
}

func TestLongValuesAreShownWhereTheyDiffer(t *testing.T) {
	l := newLayout([]column{{name: "id", inKey: true}, {name: "body"}})
	counted := tally{layout: &l, report: new(TableReport), limit: 1, listed: map[listing]*Difference{}}
	padding := strings.Repeat("é", 500)
	counted.add(mismatch{source: []byte("1\t" + padding + "right" + padding), target: []byte("1\t" + padding + "wrong" + padding)})
	got := counted.report.Differences[0].Columns[0]
	if !strings.Contains(*got.Source, "érighté") || !strings.Contains(*got.Target, "éwrongé") || len(*got.Source) > longestValue+10 {
		t.Errorf("got %q and %q", *got.Source, *got.Target)
	}
}
