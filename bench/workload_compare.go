package main

import (
	"context"
	"time"
)

func compareData(size scale) dataset { return ordersData(size.of(10_000_000)) }

// measureCompare times `millrace compare` on equal tables. Its baseline is the load that made them so.
func measureCompare(ctx context.Context, t *trial) (measurement, error) {
	load, err := measureLoad(ctx, t)
	if err == nil {
		err = t.pipeline.awaitStreaming(ctx)
	}
	if err != nil || !t.isSubject {
		return load, err
	}
	if err := t.checkpoint(ctx); err != nil {
		return measurement{}, err
	}
	before, began := t.usage(), time.Now()
	err = t.pipeline.(*millrace).command(ctx, "compare")
	return measurement{timings: []timing{{value: time.Since(began)}}, usage: t.usage().since(before)}, err
}
