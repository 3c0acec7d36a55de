package e2e

import (
	"context"
	"flag"
	"fmt"
	"iter"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
)

var (
	faultCount = flag.Int64("faults", 0, "how many faults TestFaults draws; 0 is one of each kind")
	faultLimit = flag.Duration("within", 24*time.Hour, "has TestFaults go on to its audit after this long, even with fewer faults")
	faultKinds = flag.String("kinds", "", "a regular expression for the kinds of fault that TestFaults draws from")
)

// TestFaults is described in docs/faults.md.
func TestFaults(t *testing.T) {
	t.Parallel()
	chosen, err := regexp.Compile(*faultKinds)
	must(t, err)
	r := newRig(t)
	var kinds []*kind
	for _, k := range r.kinds() {
		if chosen.MatchString(k.name) {
			kinds = append(kinds, &k)
		}
	}
	if len(kinds) == 0 {
		t.Fatalf("no kind of fault matches %q", chosen)
	}

	began, over := time.Now(), make(chan struct{})
	results := &faultResults{took: map[*kind][]time.Duration{}}
	group, ctx := errgroup.WithContext(t.Context())
	group.Go(func() error { return runBranch(ctx, over, r.source, *seed) })
	group.Go(func() error {
		return repeat(ctx, over, 30*time.Millisecond, func() error { return r.plain.checkSums(ctx) })
	})
	group.Go(func() error { return repeat(ctx, over, 100*time.Millisecond, r.checkAlive) })
	group.Go(func() error {
		defer close(over)
		return r.inflict(ctx, kinds, results)
	})
	err = group.Wait()
	t.Logf("seed %d, %s, %d reads of the target\n%s", *seed, time.Since(began).Round(time.Second), r.plain.reads, results.table(kinds))
	if err != nil {
		t.Fatalf("%v\n%s", err, r.activity())
	}

	r.wait()
	must(t, r.checkAlive())
	must(t, r.plain.close(r.pipeline))
	must(t, r.laned.close(r.pipeline))
	t.Logf("%s deals arrived once on each route; lanes wrote %s of them in several transactions",
		r.source.sql("SELECT sum(done) FROM tellers"), r.laned.sql(countSplitDeals))
	r.plain.require(countSplitDeals, "0")
}

// inflict runs the tracks side by side, each with dice of its own, until there have been enough faults.
func (r *rig) inflict(ctx context.Context, kinds []*kind, results *faultResults) error {
	group, ctx := errgroup.WithContext(ctx)
	var begun atomic.Int64
	deadline := time.Now().Add(*faultLimit)
	enough := func() bool { return *faultCount > 0 && (begun.Add(1) > *faultCount || time.Now().After(deadline)) }
	for i, own := range byTrack(kinds) {
		dice := rand.New(rand.NewPCG(*seed, uint64(i)))
		group.Go(func() error {
			for next := range draw(own, *faultCount > 0, dice) {
				s := &strike{next, ctx, rand.New(rand.NewPCG(dice.Uint64(), 0))}
				if *faultCount > 0 {
					_ = s.sleepUpTo(1 + next.track.rest) // The strike reports a context that has ended.
				}
				if enough() {
					break
				}
				if err := r.inflictOne(s, results); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

func byTrack(kinds []*kind) (groups [][]*kind) {
	places := map[*track]int{}
	for _, k := range kinds {
		if _, known := places[k.track]; !known {
			places[k.track], groups = len(groups), append(groups, nil)
		}
		groups[places[k.track]] = append(groups[places[k.track]], k)
	}
	return groups
}

// draw yields each kind once or, if endless, kinds by their weights.
func draw(kinds []*kind, endless bool, dice *rand.Rand) iter.Seq[*kind] {
	var urn []*kind
	for _, k := range kinds {
		urn = append(urn, slices.Repeat([]*kind{k}, k.weight)...)
	}
	return func(yield func(*kind) bool) {
		for _, i := range dice.Perm(len(kinds)) {
			if !yield(kinds[i]) {
				return
			}
		}
		for endless && yield(urn[dice.IntN(len(urn))]) {
		}
	}
}

func (r *rig) inflictOne(s *strike, results *faultResults) error {
	// The other tracks' faults hold a recovery up too.
	var cancel func()
	s.ctx, cancel = context.WithTimeout(s.ctx, 3*patience)
	defer cancel()
	began := time.Now()
	took, err := s.run()
	if r.t.Logf("%s  %s: %s", began.UTC().Format("15:04:05.000"), s.name, time.Since(began).Round(time.Millisecond)); err == nil {
		results.add(s.kind, took)
	}
	return err
}

// faultResults is how long each fault took to mend.
type faultResults struct {
	mu   sync.Mutex
	took map[*kind][]time.Duration
}

func (f *faultResults) add(k *kind, took time.Duration) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.took[k] = append(f.took[k], took)
}

func (f *faultResults) table(kinds []*kind) string {
	lines, total := []string{"| Fault | Count | Median | Longest |", "|---|---:|---:|---:|"}, 0
	for _, k := range kinds {
		if took := slices.Sorted(slices.Values(f.took[k])); len(took) > 0 {
			total += len(took)
			lines = append(lines, fmt.Sprintf("| %s | %d | %.1f s | %.1f s |", k.name, len(took), took[len(took)/2].Seconds(), took[len(took)-1].Seconds()))
		}
	}
	return strings.Join(append(lines, fmt.Sprintf("| all | %d | | |", total)), "\n")
}
