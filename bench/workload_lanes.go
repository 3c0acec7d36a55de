package main

import (
	"context"
	"fmt"
	"slices"
)

const (
	lanes = 4
	// Each transaction of a backlog has two rows.
	lanesTransactions = 30_000

	slowDown = `
		CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.001); RETURN NEW; END';
		CREATE TRIGGER dawdle BEFORE INSERT OR UPDATE ON orders FOR EACH ROW EXECUTE FUNCTION dawdle();
		ALTER TABLE orders ENABLE ALWAYS TRIGGER dawdle`
)

func lanesData(size scale) dataset { return ordersData(2 * (primerSize + size.of(lanesTransactions))) }

// measureLanes times a backlog into a target that sleeps for each row: with one apply, and with one for each lane.
// The baseline has one lane, and so nothing to share among processes.
func measureLanes(ctx context.Context, t *trial) (measurement, error) {
	if err := t.startStreaming(ctx); err != nil {
		return measurement{}, err
	}
	if err := t.target.run(ctx, slowDown); err != nil {
		return measurement{}, err
	}
	again := func(round, applies int) (measurement, error) {
		if err := t.stop(ctx); err != nil {
			return measurement{}, err
		}
		t.pipeline.(*millrace).programs = slices.Concat(millracePrograms, slices.Repeat([]string{"apply"}, applies-1))
		return measureBacklog(ctx, t, distinctBacklog(t, round))
	}
	alone, err := again(0, 1)
	shared := alone
	if err == nil && t.isSubject {
		shared, err = again(1, lanes)
	}
	if err != nil {
		return measurement{}, err
	}
	return measurement{
		timings: []timing{
			{label: "in one process", value: alone.timings[0].value},
			{label: fmt.Sprintf("in %d processes", lanes), value: shared.timings[0].value},
		},
		usage: shared.usage,
	}, t.target.run(ctx, "DROP FUNCTION dawdle CASCADE")
}

// distinctBacklog is transactions that each place an order and amend one. No row comes twice, so folding saves nothing.
func distinctBacklog(t *trial, round int) backlog {
	size := t.scale.of(lanesTransactions)
	placed := t.data.rows + round*(primerSize+size)
	return backlog{
		size: size,
		write: func(first, last int) string {
			return transactions(placed+first, placed+last, "",
				fmt.Sprintf("INSERT INTO orders VALUES (%s); %s WHERE id = n - %d;", newOrder, amendOrders, t.data.rows))
		},
		gauges: func(last int) []string { return []string{orderQuantity(placed + last), totalQuantity} },
	}
}
