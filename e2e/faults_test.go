package e2e

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
)

var (
	faultCount = flag.Int("faults", 0, "how many faults TestFaults draws; 0 is one of each kind")
	faultKinds = flag.String("kinds", "", "a regular expression for the kinds of fault that TestFaults draws from")
)

// TestFaults is described in docs/faults.md.
func TestFaults(t *testing.T) {
	t.Parallel()
	chosen, err := regexp.Compile(*faultKinds)
	must(t, err)
	r := newRig(t)
	kinds := slices.DeleteFunc(r.kinds(), func(k kind) bool { return !chosen.MatchString(k.name) })
	if len(kinds) == 0 {
		t.Fatalf("no kind of fault matches %q", chosen)
	}
	plan := draw(kinds, *faultCount, rand.New(rand.NewPCG(*seed, 0)))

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
		return r.inflict(ctx, plan, results)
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

// inflict gives each fault to its track, and keeps the tracks from drifting far apart.
func (r *rig) inflict(ctx context.Context, plan []*kind, results *faultResults) error {
	const drift = 12
	group, ctx := errgroup.WithContext(ctx)
	queues := map[*track]chan int{}
	for number, next := range plan {
		if queues[next.track] == nil {
			queue := make(chan int, drift)
			queues[next.track] = queue
			group.Go(func() error {
				for number := range queue {
					if err := r.inflictOne(ctx, number, plan[number], results); err != nil {
						return fmt.Errorf("fault %d of seed %d: %w", number, *seed, err)
					}
				}
				return nil
			})
		}
		select {
		case queues[next.track] <- number:
		case <-ctx.Done():
		}
	}
	for _, queue := range queues {
		close(queue)
	}
	return group.Wait()
}

func (r *rig) inflictOne(ctx context.Context, number int, k *kind, results *faultResults) error {
	// The other tracks' faults hold a recovery up too.
	ctx, cancel := context.WithTimeout(ctx, 2*patience)
	defer cancel()
	began := time.Now()
	took, err := (&strike{k, ctx, rand.New(rand.NewPCG(*seed, uint64(1+number)))}).run()
	if r.t.Logf("%s  %4d  %s: %s", began.UTC().Format("15:04:05.000"), number, k.name, time.Since(began).Round(time.Millisecond)); err == nil {
		results.add(k, took)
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

func (f *faultResults) table(kinds []kind) string {
	lines, total := []string{"| Fault | Count | Median | Longest |", "|---|---:|---:|---:|"}, 0
	for i := range kinds {
		if took := slices.Sorted(slices.Values(f.took[&kinds[i]])); len(took) > 0 {
			total += len(took)
			lines = append(lines, fmt.Sprintf("| %s | %d | %.1f s | %.1f s |", kinds[i].name, len(took), took[len(took)/2].Seconds(), took[len(took)-1].Seconds()))
		}
	}
	return strings.Join(append(lines, fmt.Sprintf("| all | %d | | |", total)), "\n")
}
