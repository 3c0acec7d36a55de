package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/millrace-db/millrace/internal/monitor"
	"github.com/millrace-db/millrace/internal/offsets"
	"github.com/millrace-db/millrace/internal/retry"
	"github.com/millrace-db/millrace/internal/trail"
)

const (
	postingPoll = 50 * time.Millisecond
	// mostTries is how often a lane meets a passing fault in one job before it leaves that to the lead.
	mostTries = 3
	// leastLaneBudget keeps a run worth folding, however many lanes share runBudget.
	leastLaneBudget = 4 << 20
)

func (r *Route) runLane(ctx context.Context, lane int) error {
	if lane == 0 {
		return r.Run(ctx)
	}
	return retry.Loop(ctx, func(ctx context.Context) error { return r.serve(ctx, lane) })
}

// serve does the jobs that the lead posts, for as long as one lease lasts.
func (r *Route) serve(ctx context.Context, lane int) error {
	topics, err := trail.Open(ctx, r.Topics)
	if err != nil {
		return err
	}
	defer topics.Close()
	lease, err := r.Target.(LaneTarget).AcquireLane(ctx, lane)
	if err != nil {
		return r.cutOff(ctx, err)
	}
	defer lease.Close(nil)
	defer monitor.Of(ctx).Working()()
	group, ctx := errgroup.WithContext(ctx)
	begun := map[int64]context.CancelFunc{}
	group.Go(func() error {
		return retry.Until(ctx, postingPoll, func() (bool, error) {
			posted, err := lease.Postings(ctx)
			for id, cancel := range begun {
				if !slices.Contains(posted, id) {
					cancel()
					delete(begun, id)
				}
			}
			for _, id := range posted {
				if begun[id] == nil {
					var working context.Context
					working, begun[id] = context.WithCancel(ctx)
					tries := 0
					group.Go(func() error {
						return retry.Loop(working, func(ctx context.Context) error {
							tries++
							return r.newTenure(lease, topics).work(ctx, id, lane, tries >= mostTries)
						})
					})
				}
			}
			return false, err
		})
	})
	return group.Wait()
}

// work does a lane's part of a job. Only the lead can judge an error that will not pass, by meeting it alone.
func (t *tenure) work(ctx context.Context, id int64, lane int, lastTry bool) (err error) {
	defer func() {
		if err != nil {
			_ = retry.Sleep(ctx, 3*postingPoll) // If the cause is a recall, ctx ends and there is nothing to report.
		}
	}()
	if t.admin, err = t.lease.Open(ctx); err != nil {
		return err
	}
	defer t.admin.Close()
	// A try whose connection was cut may still be committing.
	if err := t.crew().Supersede(ctx, id, lane); err != nil {
		return err
	}
	job, err := t.crew().Enter(ctx, id, lane)
	if err != nil || lane >= job.Lanes {
		return err
	}
	var through offsets.LSN
	if _, err = t.takeState(ctx); err == nil && job.Haul != nil {
		err = t.haul(ctx, job, lane)
	} else if err == nil {
		through, err = t.followLead(ctx, job, lane)
	}
	if needsLead(err) || lastTry && err != nil && !errors.Is(err, ErrRecalled) {
		return t.crew().GiveUp(ctx, job, fmt.Sprintf("lane %d: %v", lane, err), through)
	}
	if err == nil && job.Haul == nil {
		err = t.crew().GiveUp(ctx, job, "", through)
	}
	return err
}

// needsLead includes a deadlock, since lanes whose triggers write the same rows would meet it at every try.
func needsLead(err error) bool { return retry.IsFinal(withWayOut(err)) || retry.IsDeadlock(err) }

func (t *tenure) followLead(ctx context.Context, job *Job, lane int) (through offsets.LSN, err error) {
	if t.Policy.digest(t.roster.streaming()) != job.Policy {
		return through, retry.Stopf("its process has another on_error, compare_old or handler than lane 0's: start every apply with the same file")
	}
	for _, table := range t.roster.streaming() {
		if err := t.requireSameRules(table); err != nil {
			return through, err
		}
		if table.plan, err = t.plan(table, table.Definition); err != nil {
			return through, err
		}
	}
	return t.drive(ctx, t.crew(), job, lane, func(*stream) error { return nil })
}

func (t *tenure) requireSameRules(table *Table) error {
	if t.Rules.Digest(table.Listing) != table.Rules {
		return retry.Stopf("its process has other rules for table %s than lane 0's: start every apply with the same file", table.Name)
	}
	return nil
}

// drive applies a lane's part of a spread until a barrier, or until between fails.
// Whatever it has met lies below through, which is zero if it was only recalled.
func (t *tenure) drive(ctx context.Context, session LaneSession, job *Job, lane int, between func(*stream) error) (through offsets.LSN, err error) {
	from := t.at(job.Positions[lane])
	t.progress.Store(&from)
	s, err := t.openStream(ctx, from.Source, from.Checkpoint, newRunWriter(t.Policy, session))
	if err != nil {
		return through, err
	}
	s.dealer, s.schema, s.budget = &dealer{job, lane}, halter{}, max(runBudget/job.Lanes, leastLaneBudget)
	s.include(t.roster.streaming()...)
	s.commit = func(ctx context.Context, r run) error {
		if lane > 0 {
			r.sequences = nil
		}
		return t.commit(ctx, session, r, func(progress *Progress) error { return session.CommitLane(ctx, job, lane, progress, r.marked) })
	}
	for err == nil {
		if err = between(s); err == nil {
			err = s.advance(ctx, t.wave.over())
		}
	}
	if errors.Is(err, errHalt) {
		if err = s.retreat(ctx, session); err == nil {
			return s.opening.At.Commit.Next(), s.close()
		}
	}
	if err = s.closeAfter(err); needsLead(err) {
		through = offsets.Later(s.seen, from.At.Commit).Next()
	}
	return through, err
}

// retreat has a stream that has halted commit everything before that transaction, and nothing of it.
func (s *stream) retreat(ctx context.Context, session LaneSession) error {
	err := s.awaitWrite()
	if err == nil && s.parted {
		err, s.writer.score = session.Rollback(ctx), score{}
	}
	if err != nil {
		return err
	}
	s.forgetOpen()
	return s.drain(ctx)
}
