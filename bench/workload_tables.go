package main

import (
	"context"
	"errors"
	"fmt"
	"time"
)

const rowsPerSmallTable = 100

// smallTables is many tables, each with a primary key and one more index.
func smallTables(size scale) dataset {
	count := size.of(1000)
	// One transaction could not hold the locks of them all.
	each := func(statement string) string {
		return transactions(1, count, "", fmt.Sprintf("EXECUTE format($s$%s$s$, 'small_' || n);", statement))
	}
	return dataset{
		name:    "small",
		rows:    count * rowsPerSmallTable,
		tables:  each("CREATE TABLE %I (id int PRIMARY KEY, owner int NOT NULL, name text, added_at timestamptz NOT NULL DEFAULT now())"),
		fill:    each(fmt.Sprintf("INSERT INTO %%I SELECT i, random(1, 1000), md5(i::text), '2026-01-01' FROM generate_series(1, %d) i", rowsPerSmallTable)),
		indexes: []string{each("CREATE INDEX ON %I (owner)")},
	}
}

// measureTables times the first copy of a whole database.
func measureTables(ctx context.Context, t *trial) (measurement, error) {
	indexed, err := t.sameAsSource(ctx,
		"SELECT count(*) FROM pg_indexes WHERE schemaname = 'public'",
		"SELECT count(*) FROM pg_constraint WHERE connamespace = 'public'::regnamespace AND contype = 'p'")
	if err != nil {
		return measurement{}, err
	}
	result, err := t.timeFromLaunch(ctx, func() (time.Time, error) {
		err := t.pipeline.awaitStreaming(ctx)
		return time.Now(), err
	})
	if err != nil {
		return measurement{}, err
	}
	var complete bool
	if err = t.target.QueryRow(ctx, "SELECT "+indexed).Scan(&complete); err == nil && !complete {
		err = errors.New("the target lacks some indexes or primary keys")
	}
	return result, err
}
