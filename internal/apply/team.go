package apply

import (
	"context"
	"slices"
	"sync"

	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"
)

// Dealing tells dealt of this process's lanes whenever they may have changed, until ctx ends.
type Dealing func(ctx context.Context, dealt func(lanes []int)) error

// RunLanes is Run for a route with several lanes. It starts on them all, since the target lets only one process
// have each, so that a lone process never waits for a deal. Without a dealing, it keeps them all.
func (r *Route) RunLanes(ctx context.Context, dealing Dealing) error {
	group, ctx := errgroup.WithContext(ctx)
	var mu sync.Mutex
	running := map[int]context.CancelFunc{}
	keep := func(lanes []int) (changed bool) {
		mu.Lock()
		defer mu.Unlock()
		for lane := range r.Lanes {
			switch stop, wanted := running[lane], slices.Contains(lanes, lane); {
			case stop == nil && wanted:
				var working context.Context
				working, running[lane] = context.WithCancel(zerolog.Ctx(ctx).With().Int("lane", lane).Logger().WithContext(ctx))
				group.Go(func() error { return r.runLane(working, lane) })
				changed = true
			case stop != nil && !wanted:
				stop()
				delete(running, lane)
				changed = true
			}
		}
		return changed
	}
	all := make([]int, r.Lanes)
	for lane := range all {
		all[lane] = lane
	}
	if keep(all); dealing != nil {
		group.Go(func() error {
			return dealing(ctx, func(lanes []int) {
				if slices.Sort(lanes); keep(lanes) {
					zerolog.Ctx(ctx).Info().Ints("lanes", lanes).Msg("the group has dealt this process its lanes")
				}
			})
		})
	}
	return group.Wait()
}

func (r *Route) cutOff(ctx context.Context, cause error) error {
	if r.CutOff != nil && ctx.Err() == nil {
		r.CutOff()
	}
	return cause
}
