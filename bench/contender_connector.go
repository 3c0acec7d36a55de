package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/millrace-db/millrace/internal/sandbox"
)

// sourceConnector is Debezium's source alone, in a worker of its own with Connect's default heap, so that its memory can be judged.
type sourceConnector struct{ debezium }

func installConnector(ctx context.Context, r *rig, _ options) (replicator, error) {
	logDir, dataDir := filepath.Join(r.logDir, "connector"), filepath.Join(r.scratchDir, "connector")
	for _, dir := range []string{logDir, dataDir} {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return nil, err
		}
	}
	worker, err := sandbox.StartConnect(ctx, r.kafka.Brokers(), logDir, dataDir)
	if err != nil {
		return nil, err
	}
	r.onClose(worker.Kill)
	return func(ctx context.Context, t *trial) (pipeline, error) {
		c := &sourceConnector{debezium{trial: t, worker: worker}}
		settings := c.sourceSettings()
		for _, part := range []string{"key", "value"} {
			settings[part+".converter"] = "org.apache.kafka.connect.json.JsonConverter"
			settings[part+".converter.schemas.enable"] = fmt.Sprint(t.feed != "json")
		}
		c.connectors = map[string]map[string]string{t.name: settings}
		// A feed's records have whole old rows.
		if err := t.source.run(ctx, "ALTER TABLE orders REPLICA IDENTITY FULL"); err != nil {
			return c, err
		}
		_, err := r.admin.CreateTopic(ctx, 1, 1, map[string]*string{"cleanup.policy": new("compact")}, t.ordersTopic())
		return c, err
	}, nil
}

// usage has the worker's peak since it started.
func (c *sourceConnector) usage() usage {
	return usage{{"Connect", c.worker.CPUTime(), c.worker.PeakRSS()}}
}
