package e2e

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/millrace-db/millrace/internal/retry"
	"github.com/millrace-db/millrace/internal/sandbox"
)

// rig is all that the fault test can break: a source with a standby, three brokers, a
// target server with two routes, spare copies of each program, and a proxy on every way between them.
type rig struct {
	*pipeline
	pair    *pair
	cluster *sandbox.KafkaCluster
	fronts  []*proxy // of the brokers
	targets server
	branch  *client // of the source

	capture, snapshot *crew
	plain, laned      *outlet

	mu sync.Mutex // guards the pipeline's list of programs, and each crew's
}

// crew is the copies of one program.
type crew struct {
	command string
	// atWork is what a copy logs when it has taken up the work.
	atWork string
	copies []*program
}

// outlet is a route, from its programs to its target.
type outlet struct {
	*crew
	*ledger
	gate  *proxy
	gauge *client
}

func newRig(t *testing.T) *rig {
	r := &rig{pair: newPair(t)}
	var err error
	r.cluster, err = sandbox.StartKafkaCluster(t.Context(), sandbox.KafkaOptions{Front: func(listener string) string {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.fronts = append(r.fronts, newProxy(t, listener))
		return r.fronts[len(r.fronts)-1].address
	}})
	must(t, err)
	t.Cleanup(r.cluster.Close)
	r.targets = servers[*seed%uint64(len(servers))].private(t)

	source := r.pair.server().newDatabase(t)
	source.sql(branchSchema)
	both := r.pair.adopt(source)
	plain, laned := r.targets.newDatabase(t), r.targets.newDatabase(t)
	r.pipeline, r.branch = newPipeline(t, source, plain), source.newClient()
	r.dir, r.brokers, r.urls["prod"] = t.ArtifactDir(), nil, both
	for _, front := range r.fronts {
		r.brokers = append(r.brokers, front.address)
	}
	r.addRoute("prod", "laned", laned)
	for _, route := range r.routes {
		route["tables"] = []string{"public.*"}
	}
	r.routes[1]["lanes"] = 4
	r.plain, r.laned = r.newOutlet("replica", plain), r.newOutlet("laned", laned)

	r.capture, r.snapshot = r.hire(2, "capture", `"capturing"`), r.hire(2, "snapshot", `"load begun"`)
	r.plain.crew, r.laned.crew = r.hire(2, "apply --site replica", `"streaming"`), r.hire(3, "apply --site laned", "")
	r.wait()
	r.plain.ledger, r.laned.ledger = openLedger(r.pipeline, "replica", plain), openLedger(r.pipeline, "laned", laned)
	must(t, r.pair.protect(t.Context()))
	return r
}

func (r *rig) newOutlet(site string, target *database) *outlet {
	o := &outlet{gauge: target.newClient()}
	o.gate, r.urls[site] = behindProxy(r.t, target.url)
	return o
}

func (r *rig) hire(size int, command, atWork string) *crew {
	c := &crew{command: command, atWork: atWork}
	for range size {
		c.copies = append(c.copies, r.launch(command))
	}
	return c
}

// victim returns a copy that is at work or, if none is, any.
func (r *rig) victim(c *crew, dice *rand.Rand) *program {
	r.mu.Lock()
	defer r.mu.Unlock()
	busy := slices.DeleteFunc(slices.Clone(c.copies), func(p *program) bool {
		log := p.Output()
		return strings.LastIndex(log, c.atWork) <= max(strings.LastIndex(log, "standing by"), strings.LastIndex(log, "trying again"), strings.LastIndex(log, "load finished"))
	})
	if len(busy) == 0 {
		busy = c.copies
	}
	return busy[dice.IntN(len(busy))]
}

// replace ends a copy and starts another.
func (r *rig) replace(c *crew, victim *program, end func() error) error {
	r.mu.Lock()
	c.copies = slices.DeleteFunc(c.copies, func(p *program) bool { return p == victim })
	r.mu.Unlock()
	if victim.exited() {
		return exitOf(victim)
	}
	err := end()
	r.mu.Lock()
	defer r.mu.Unlock()
	c.copies = append(c.copies, r.launch(c.command))
	return err
}

func exitOf(p *program) error { return fmt.Errorf("%s has exited: %w", p.command, p.Wait()) }

// checkAlive fails if a program has ended by itself: no fault may need a person.
func (r *rig) checkAlive() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, p := range slices.Concat(r.capture.copies, r.snapshot.copies, r.plain.copies, r.laned.copies) {
		if p.exited() {
			return exitOf(p)
		}
	}
	return nil
}

func await(ctx context.Context, what string, c *client, query string, args ...any) error {
	if err := retry.Until(ctx, 50*time.Millisecond, func() (bool, error) { return ask[bool](ctx, c, query, args...) }); err != nil {
		return fmt.Errorf("wait until %s: %w", what, err)
	}
	return nil
}

// awaitFlow returns once each of the targets has a transaction that began after the call.
func (r *rig) awaitFlow(ctx context.Context, outlets ...*outlet) error {
	tick, err := ask[int64](ctx, r.branch, "SELECT max(tick) FROM clocks")
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, o := range outlets {
		group.Go(func() error {
			return await(ctx, "changes reach site "+o.site, o.gauge, "SELECT min(tick) > $1::bigint + 1 FROM clocks", tick)
		})
	}
	return group.Wait()
}

// awaitReceipts returns once the plain route has loaded the receipts that the source has now, and streams them.
func (r *rig) awaitReceipts(ctx context.Context) error {
	if err := r.awaitFlow(ctx, r.plain); err != nil {
		return err
	}
	return await(ctx, "the receipts stream again", r.plain.gauge, receiptsStream)
}

// duringLoad has the receipts loaded again, and calls strike while snapshot is copying them.
func (r *rig) duringLoad(ctx context.Context, strike func(letCopy func()) error) error {
	traps := []*trap{r.pair.hosts[0].holdCopy("receipts"), r.pair.hosts[1].holdCopy("receipts")}
	letCopy := func() { traps[0].lift(); traps[1].lift() }
	defer letCopy()
	err := retry.Until(ctx, 50*time.Millisecond, func() (bool, error) {
		if slices.ContainsFunc(traps, (*trap).hasSprung) {
			return true, nil
		}
		// A rewrite is repeated only if it did not happen, or a failover has lost it: it would undo a load that is under way.
		if streaming, err := ask[bool](ctx, r.plain.gauge, receiptsStream); err != nil || !streaming {
			return false, err
		}
		if rewritten, err := ask[bool](ctx, r.branch, "SELECT workload.reissue()"); err != nil || !rewritten {
			return false, err
		}
		return false, r.awaitFlow(ctx, r.plain)
	})
	if err != nil {
		return fmt.Errorf("wait for a load: %w", err)
	}
	return strike(letCopy)
}

// activity is for telling why a recovery never came.
func (r *rig) activity() string {
	const query = `SELECT pid, datname, backend_type, application_name, state, wait_event, pg_blocking_pids(pid), now() - xact_start,
		left(regexp_replace(query, '\s+', ' ', 'g'), 100) FROM pg_stat_activity WHERE datname IS NOT NULL OR backend_type = 'walsender';
		SELECT pg_current_wal_lsn(), slot_name, active_pid, restart_lsn, confirmed_flush_lsn FROM pg_replication_slots`
	source, sourceErr := administer(r.pair.primary, query)
	target, targetErr := administer(r.targets.Postgres, query)
	return fmt.Sprintf("the source:\n%s\nthe targets:\n%s\n%v", source, target, errors.Join(sourceErr, targetErr))
}
