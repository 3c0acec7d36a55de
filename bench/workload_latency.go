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

	before := t.usage()
	delays, err := probe(ctx, t.source, t.target, max(t.scale, 0.2).of(1000))
	if err != nil {
		return measurement{}, err
	}
	slices.Sort(delays)
	result := measurement{
		timings: []timing{{"median", percentile(delays, 50)}, {"p99", percentile(delays, 99)}},
		usage:   t.usage().since(before),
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

// probe commits count rows and returns how long each took to show in the target. The writer
// does not wait for the reader, so a stall counts against every commit that it delays.
func probe(ctx context.Context, source, target database, count int) ([]time.Duration, error) {
	group, ctx := errgroup.WithContext(ctx)
	commits := make(chan time.Time, count)
	group.Go(func() error {
		defer close(commits)
		for id := 1; id <= count; id++ {
			// Random gaps cannot fall into step with a contender's own timer.
			if err := sleep(ctx, rand.N(2*meanProbeGap)); err != nil {
				return err
			}
			if _, err := source.Exec(ctx, "INSERT INTO probes VALUES ($1)", id); err != nil {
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
				if err := target.QueryRow(ctx, "SELECT coalesce(max(id), 0) FROM probes").Scan(&newest); err != nil {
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
