package e2e

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/millrace-db/millrace/internal/retry"
	"github.com/millrace-db/millrace/internal/sandbox"
)

const failoverMajor = 18

// followsSlots are the settings of a standby that docs/faults.md asks for.
var followsSlots = map[string]string{
	"sync_replication_slots": "on", "hot_standby_feedback": "on", "primary_slot_name": "standby",
	"wal_retrieve_retry_interval": "100ms", // only to be quick
}

// pair is a primary and its standby, which keep two addresses while servers come and go.
type pair struct {
	primary, standby *sandbox.Postgres
	hosts            [2]*proxy // for the programs
	leading          int       // which of hosts is the primary
	direct           *proxy    // for the test: always the primary, and never disturbed
}

// newPair has no standby yet.
func newPair(t *testing.T) *pair {
	t.Helper()
	primary, err := sandbox.StartPostgres(t.Context(), sandbox.PostgresOptions{Major: failoverMajor})
	must(t, err)
	address := hostOf(primary.URL(""))
	c := &pair{primary: primary, hosts: [2]*proxy{newProxy(t, address), newProxy(t, "")}, direct: newProxy(t, address)}
	t.Cleanup(func() {
		if c.primary.Close(); c.standby != nil {
			c.standby.Close()
		}
	})
	return c
}

// adopt has a database of the first primary follow the failovers, and returns the URL for the programs.
func (c *pair) adopt(d *database) string {
	d.url = withHost(d.url, c.direct.address)
	return withHost(d.url, c.hosts[0].address+","+c.hosts[1].address)
}

func (c *pair) server() server { return server{c.primary, failoverMajor} }

func administer(on *sandbox.Postgres, script string) (string, error) {
	output, err := psql(server{Postgres: on}, on.URL("postgres"), script)
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", script, err, output)
	}
	return output, nil
}

func (c *pair) addStandby(ctx context.Context, settings map[string]string) (err error) {
	if _, err := administer(c.primary, "SELECT pg_create_physical_replication_slot('standby', true)"); err != nil {
		return err
	}
	c.standby, err = sandbox.StartPostgres(ctx, sandbox.PostgresOptions{Major: failoverMajor, StandbyOf: c.primary, Settings: settings})
	if err == nil {
		c.hosts[1-c.leading].leadTo(hostOf(c.standby.URL("")))
	}
	return err
}

// holdCaptureBack keeps capture from getting ahead of the standby.
func (c *pair) holdCaptureBack() error {
	_, err := administer(c.primary, "ALTER SYSTEM SET synchronized_standby_slots = 'standby'; SELECT pg_reload_conf()")
	return err
}

// awaitSlot returns once the standby has a lasting copy of the slot of a running capture.
func (c *pair) awaitSlot(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	err := retry.Until(ctx, 200*time.Millisecond, func() (bool, error) {
		// The slot must pass a few of these, which the server would write every 15 s.
		if _, err := administer(c.primary, "SELECT pg_current_xact_id(); SELECT pg_log_standby_snapshot()"); err != nil {
			return false, err
		}
		copies, err := administer(c.standby, "SELECT count(*) FROM pg_replication_slots WHERE synced AND NOT temporary AND invalidation_reason IS NULL")
		return copies == "1", err
	})
	if err != nil {
		return fmt.Errorf("wait for the standby's copy of the slot: %w\n%s", err, c.standby.Log())
	}
	return nil
}

// protect adds a standby that can take over with no loss.
func (c *pair) protect(ctx context.Context) error {
	if err := c.addStandby(ctx, followsSlots); err != nil {
		return err
	}
	if err := c.holdCaptureBack(); err != nil {
		return err
	}
	return c.awaitSlot(ctx)
}

// failOver crashes the primary for good, and promotes the standby.
func (c *pair) failOver() error {
	c.primary.Close()
	c.hosts[c.leading].leadTo("")
	c.primary, c.standby, c.leading = c.standby, nil, 1-c.leading
	_, err := administer(c.primary, "SELECT pg_promote()")
	c.direct.leadTo(hostOf(c.primary.URL("")))
	return err
}
