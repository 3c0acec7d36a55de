package main

import (
	"context"
	"time"
)

const countOrderIndexes = "SELECT count(*) FROM pg_index WHERE indrelid = to_regclass('public.orders') AND indisvalid"

func loadData(size scale) dataset { return ordersData(size.of(3_000_000)) }

// measureLoad times the first copy of a table, until its last index is built.
func measureLoad(ctx context.Context, t *trial) (measurement, error) {
	lastRowArrived, err := t.sameAsSource(ctx, orderQuantity(t.data.rows))
	if err != nil {
		return measurement{}, err
	}
	complete, err := t.sameAsSource(ctx, countOrderIndexes, totalQuantity)
	if err != nil {
		return measurement{}, err
	}
	return t.timeFromLaunch(ctx, func() (time.Time, error) {
		// The peers copy no schema. They do best if the secondary indexes are built for them afterwards.
		if t.targetHolds == emptyTables {
			if err := t.target.await(ctx, lastRowArrived); err != nil {
				return time.Time{}, err
			}
			if err := t.target.run(ctx, t.data.indexes...); err != nil {
				return time.Time{}, err
			}
		}
		return t.target.firstTrue(ctx, complete)
	})
}
