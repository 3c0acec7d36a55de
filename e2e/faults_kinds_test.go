package e2e

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/millrace-db/millrace/internal/retry"
)

// kind is one way to break the rig.
type kind struct {
	name string
	// weight is how often it is drawn within its track. Those that take a timeout to mend are rare.
	weight int
	// Faults of one track follow each other, and the tracks run side by side.
	track *track
	// strike breaks something and lets go of it.
	strike func(*strike) error
}

// track is a part of the rig that can bear one fault at a time.
type track struct {
	// recovered returns once the part works again.
	recovered func(context.Context) error
	// rest is the longest pause between its faults in a long run, for a part whose faults hold all the others up.
	rest time.Duration
}

// strike is one fault of a kind.
type strike struct {
	*kind
	ctx  context.Context
	dice *rand.Rand
}

func (s *strike) sleepUpTo(longest time.Duration) error {
	return retry.Sleep(s.ctx, time.Duration(s.dice.Int64N(int64(longest))))
}

// A spell is how long a freeze or a stall lasts.
type spell func(*strike) error

func briefly(s *strike) error { return s.sleepUpTo(time.Second) }

func untilReplaced(s *strike) error { return s.track.recovered(s.ctx) }

// untilGivenUp ends by itself too, since not every connection has a timeout that short.
func untilGivenUp(s *strike) error {
	ctx, cancel := context.WithTimeout(s.ctx, 20*time.Second)
	defer cancel()
	if err := s.track.recovered(ctx); ctx.Err() == nil {
		return err
	}
	return nil
}

type freezer interface {
	Freeze() error
	Thaw() error
}

func freeze(s *strike, victim freezer, lasting spell) error {
	return cmp.Or(victim.Freeze(), lasting(s), victim.Thaw())
}

func cut(proxies ...*proxy) func(*strike) error {
	return func(*strike) error {
		for _, p := range proxies {
			p.cut()
		}
		return nil
	}
}

func stall(lasting spell, proxies ...*proxy) func(*strike) error {
	return func(s *strike) error {
		for _, p := range proxies {
			defer p.stall()()
		}
		return lasting(s)
	}
}

func (r *rig) kill(c *crew, victim *program) error {
	return r.replace(c, victim, func() error { victim.Kill(); return nil })
}

func (r *rig) programKinds(name string, c *crew, on *track, often int) []kind {
	return []kind{
		{"kill " + name, often, on, func(s *strike) error { return r.kill(c, r.victim(c, s.dice)) }},
		{"freeze " + name + " briefly", 40, on, func(s *strike) error { return freeze(s, r.victim(c, s.dice), briefly) }},
		{"freeze " + name + " until it is replaced", 5, on, func(s *strike) error { return freeze(s, r.victim(c, s.dice), untilReplaced) }},
	}
}

func (r *rig) captureKinds() []kind {
	on, hosts := &track{recovered: func(ctx context.Context) error { return r.awaitFlow(ctx, r.plain) }}, r.pair.hosts[:]
	return append(r.programKinds("capture", r.capture, on, 90),
		kind{"cut the source's connections", 50, on, cut(hosts...)},
		kind{"stall the source's connections briefly", 30, on, stall(briefly, hosts...)},
		kind{"stall the source's connections until they are given up", 3, on, stall(untilGivenUp, hosts...)},
	)
}

func (r *rig) snapshotKinds() []kind {
	on := &track{recovered: r.awaitReceipts}
	inLoad := func(hit func(*strike, *program) error) func(*strike) error {
		return func(s *strike) error {
			return r.duringLoad(s.ctx, func(letCopy func()) error {
				victim := r.victim(r.snapshot, s.dice)
				letCopy()
				return cmp.Or(s.sleepUpTo(5*time.Millisecond), hit(s, victim))
			})
		}
	}
	return []kind{
		{"kill snapshot in a load", 40, on, inLoad(func(_ *strike, victim *program) error { return r.kill(r.snapshot, victim) })},
		{"freeze snapshot in a load briefly", 15, on, inLoad(func(s *strike, victim *program) error { return freeze(s, victim, briefly) })},
		{"freeze snapshot in a load until it is replaced", 8, on, inLoad(func(s *strike, victim *program) error { return freeze(s, victim, untilReplaced) })},
	}
}

func (r *rig) applyKinds(o *outlet, suffix string, kills int) []kind {
	on := &track{recovered: func(ctx context.Context) error { return r.awaitFlow(ctx, o) }}
	kinds := append(r.programKinds("apply", o.crew, on, kills),
		kind{"cut the target's connections", 40, on, cut(o.gate)},
		kind{"lose a commit's reply", 50, on, func(s *strike) error {
			lost := o.gate.loseCommitReply()
			defer lost.lift()
			return retry.Until(s.ctx, 10*time.Millisecond, func() (bool, error) { return lost.hasSprung(), nil })
		}},
		kind{"stall the target's connections briefly", 25, on, stall(briefly, o.gate)},
		kind{"stall the target's connections until they are given up", 3, on, stall(untilGivenUp, o.gate)},
	)
	for i := range kinds {
		kinds[i].name += suffix
	}
	return kinds
}

func (r *rig) kafkaKinds() []kind {
	on := &track{recovered: func(ctx context.Context) error {
		return cmp.Or(r.awaitFlow(ctx, r.plain), r.cluster.AwaitInSync(ctx))
	}, rest: 3 * time.Second}
	return []kind{
		{"kill the trail's leader", 10, on, func(s *strike) error {
			leader, err := r.cluster.Leader(s.ctx, r.topic("trail"), 0)
			if err != nil {
				return err
			}
			leader.Crash()
			return cmp.Or(r.awaitFlow(s.ctx, r.plain), leader.Start(s.ctx))
		}},
		{"freeze the trail's leader briefly", 10, on, func(s *strike) error {
			leader, err := r.cluster.Leader(s.ctx, r.topic("trail"), 0)
			if err != nil {
				return err
			}
			return freeze(s, leader, briefly)
		}},
		{"cut Kafka's connections", 40, on, cut(r.fronts...)},
		{"stall Kafka's connections briefly", 25, on, stall(briefly, r.fronts...)},
	}
}

func (r *rig) serverKinds() []kind {
	flows := func(ctx context.Context) error { return r.awaitFlow(ctx, r.plain) }
	source, target := &track{flows, 40 * time.Second}, &track{flows, 60 * time.Second}
	return []kind{
		{"crash the source", 20, source, func(s *strike) error { return cmp.Or(r.pair.primary.Crash(), r.pair.primary.Start(s.ctx)) }},
		{"fail over to the standby", 12, source, func(s *strike) error {
			if err := cmp.Or(r.pair.awaitSlot(s.ctx), r.pair.failOver()); err != nil {
				return err
			}
			return r.pair.protect(s.ctx)
		}},
		{"crash the target", 20, target, func(s *strike) error { return cmp.Or(r.targets.Crash(), r.targets.Start(s.ctx)) }},
	}
}

func (r *rig) kinds() []kind {
	return slices.Concat(r.captureKinds(), r.snapshotKinds(), r.applyKinds(r.plain, "", 90), r.applyKinds(r.laned, " (lanes)", 40),
		r.kafkaKinds(), r.serverKinds())
}

// run returns how long it took from the strike until the track worked again.
func (s *strike) run() (time.Duration, error) {
	err := s.sleepUpTo(300 * time.Millisecond)
	began := time.Now()
	if err == nil {
		err = s.strike(s)
	}
	if err == nil {
		err = s.track.recovered(s.ctx)
	}
	if err != nil {
		return 0, fmt.Errorf("%s: %w", s.name, err)
	}
	return time.Since(began), nil
}
