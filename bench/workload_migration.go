package main

import (
	"context"
	"slices"
	"time"
)

// measureMigration times a migration that creates, fills and indexes many tables while the pipeline runs.
// It first times the same migration where nothing replicates it.
func measureMigration(ctx context.Context, t *trial) (measurement, error) {
	tables := smallTables(t.scale)
	migration := slices.Concat([]string{tables.tables, tables.fill}, tables.indexes)
	if err := t.target.run(ctx, "CREATE SCHEMA alone", "SET search_path = alone"); err != nil {
		return measurement{}, err
	}
	began := time.Now()
	err := t.target.run(ctx, migration...)
	alone := time.Since(began)
	if err == nil {
		err = t.target.run(ctx, "RESET search_path", transactions(1, tables.rows/rowsPerSmallTable, "", "EXECUTE 'DROP TABLE alone.small_' || n;"))
	}
	if err == nil {
		err = t.startStreaming(ctx)
	}
	if err != nil {
		return measurement{}, err
	}
	before, began := t.usage(), time.Now()
	if err := t.source.run(ctx, migration...); err != nil {
		return measurement{}, err
	}
	onSource := time.Since(began)
	err = t.pipeline.awaitStreaming(ctx)
	return measurement{
		timings: []timing{{label: "unreplicated", value: alone}, {label: "on the source", value: onSource}, {label: "on the target", value: time.Since(began)}},
		usage:   t.usage().since(before),
	}, err
}

func migrationData(size scale) dataset { return ordersData(size.of(10_000)) }
