package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/millrace-db/millrace/internal/sandbox"
)

const (
	backgroundRate = 500 // pgbench transactions a second
	meanProbeGap   = 20 * time.Millisecond
	settlingTime   = 5 * time.Second

	shortestNap = 100 * time.Microsecond
	napsPerWait = 20 // a nap is this fraction of the wait so far, which bounds the error at 5%
)

// measureLatency times single-row commits until they show in the target, beside a steady load.
func measureLatency(ctx context.Context, t *trial) (measurement, error) {
	return underPgbench(ctx, t, func() (measurement, error) {
		before := t.usage()
		count := max(t.scale, 0.2).of(1000)
		delays, err := probe(ctx, t, func(done int) bool { return done < count })
		if err != nil {
			return measurement{}, err
		}
		slices.Sort(delays)
		return measurement{
			timings: []timing{{label: "median", value: percentile(delays, 50)}, {label: "p99", value: percentile(delays, 99)}},
			usage:   t.usage().since(before),
		}, nil
	})
}

// underPgbench measures a streaming pipeline beside a steady load, and then lets the target drain.
func underPgbench(ctx context.Context, t *trial, measure func() (measurement, error)) (measurement, error) {
	if err := t.startStreaming(ctx); err != nil {
		return measurement{}, err
	}
	if err := t.checkpoint(ctx); err != nil {
		return measurement{}, err
	}
	pgbench, err := sandbox.StartProcess(t.file("pgbench.log"), t.rig.source.Tool("pgbench"), "--no-vacuum", "--protocol=prepared",
		"--client=4", fmt.Sprint("--rate=", backgroundRate), fmt.Sprint("--time=", int(t.rig.timeout.Seconds())), t.source.url)
	if err != nil {
		return measurement{}, err
	}
	defer pgbench.Kill()
	if err := sleep(ctx, settlingTime); err != nil {
		return measurement{}, err
	}

	result, err := measure()
	if err != nil {
		return measurement{}, err
	}
	select {
	case <-pgbench.Done():
		return measurement{}, fmt.Errorf("pgbench stopped early: %s", pgbench.Output())
	default:
		pgbench.Kill()
	}
	if err := t.source.await(ctx, "NOT EXISTS (SELECT FROM pg_stat_activity WHERE application_name = 'pgbench')"); err != nil {
		return measurement{}, err
	}
	drained, err := t.sameAsSource(ctx, bankGauges...)
	if err != nil {
		return measurement{}, err
	}
	return result, t.target.await(ctx, drained)
}

// probe commits rows while more says so, and returns how long each took to show in the target.
// The writer does not wait for the reader, so a stall counts against every commit that it delays.
func probe(ctx context.Context, t *trial, more func(done int) bool) ([]time.Duration, error) {
	group, ctx := errgroup.WithContext(ctx)
	commits := make(chan time.Time, 2*t.rig.timeout/meanProbeGap)
	group.Go(func() error {
		defer close(commits)
		for id := 1; more(id - 1); id++ {
			// Random gaps cannot fall into step with a contender's own timer.
			if err := sleep(ctx, rand.N(2*meanProbeGap)); err != nil {
				return err
			}
			if _, err := t.source.Exec(ctx, "INSERT INTO probes VALUES ($1)", id); err != nil {
				return err
			}
			commits <- time.Now()
		}
		return nil
	})

	var delays []time.Duration
	group.Go(func() error {
		var newest int
		var seenAt time.Time
		for committed := range commits {
			for id := len(delays) + 1; newest < id; {
				if err := t.target.QueryRow(ctx, "SELECT coalesce(max(id), 0) FROM probes").Scan(&newest); err != nil {
					return err
				}
				if seenAt = time.Now(); newest < id {
					nap(max(shortestNap, seenAt.Sub(committed)/napsPerWait))
				}
			}
			// A row can reach the target before the source's reply reaches the writer.
			delays = append(delays, max(0, seenAt.Sub(committed)))
		}
		return nil
	})
	err := group.Wait()
	return delays, err
}

// percentile takes the nearest rank.
func percentile(sorted []time.Duration, p int) time.Duration {
	return sorted[(len(sorted)*p+99)/100-1]
}
