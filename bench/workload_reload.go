package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// reloadData is pgbench's tables beside a large table of orders.
func reloadData(size scale) dataset {
	bank, orders := bankData(size), ordersData(size.of(5_000_000))
	return dataset{
		name:    "bank_and_orders",
		rows:    orders.rows,
		tables:  bank.tables + ";" + orders.tables,
		fill:    bank.fill + ";" + orders.fill,
		indexes: orders.indexes,
	}
}

// measureReload times single-row commits to another table while the orders load again in place.
func measureReload(ctx context.Context, t *trial) (measurement, error) {
	return underPgbench(ctx, t, func() (measurement, error) {
		// Only a reload brings the row back, and only one in place keeps the view.
		if err := t.target.run(ctx, "DELETE FROM orders WHERE id = 1", "CREATE VIEW first_order AS SELECT xmin AS writer FROM orders WHERE id = 1"); err != nil {
			return measurement{}, err
		}
		before := t.usage()
		took, delays, err := probeReload(ctx, t)
		if err != nil {
			return measurement{}, err
		}
		used := t.usage().since(before)

		// The rejoin is the transaction that wrote the new rows. Older ones wrote the probes that it did not hold up.
		var reloaded bool
		var early int
		err = t.target.QueryRow(ctx, `SELECT EXISTS (SELECT FROM first_order),
			(SELECT count(*) FROM probes p, first_order WHERE age(p.xmin) > age(writer))`).Scan(&reloaded, &early)
		if err != nil {
			return measurement{}, fmt.Errorf("read the view on the reloaded table: %w", err)
		}
		if !reloaded {
			return measurement{}, errors.New("millrace wait returned before the table was reloaded")
		}
		worst := func(delays []time.Duration) time.Duration { return slices.Max(append([]time.Duration{0}, delays...)) }
		return measurement{
			timings: []timing{{label: "worst lag before the rejoin", value: worst(delays[:early])}, {label: "worst lag", value: worst(delays)}, {label: "time", value: took}},
			usage:   used,
		}, nil
	})
}

func probeReload(ctx context.Context, t *trial) (took time.Duration, delays []time.Duration, err error) {
	group, ctx := errgroup.WithContext(ctx)
	var over atomic.Bool
	group.Go(func() (err error) {
		delays, err = probe(ctx, t, func(int) bool { return !over.Load() })
		return err
	})
	group.Go(func() error {
		defer over.Store(true)
		began := time.Now()
		if err := t.pipeline.(*millrace).command(ctx, "instantiate", "public.orders"); err != nil {
			return err
		}
		err := t.pipeline.awaitStreaming(ctx)
		took = time.Since(began)
		return err
	})
	err = group.Wait()
	return took, delays, err
}
