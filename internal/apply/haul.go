package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/retry"
)

// Lanes share a load by its partitions. The lead still reads every chunk, to check the count and the
// checksum, and finishes a table once the target has that many. Each commits together with its number.

const copiedPoll = 20 * time.Millisecond

// errUnshared ends a tenure, so that the next loads alone and meets a lane's trouble itself.
var errUnshared = errors.New("a lane cannot do its part of the load, so one process does it all")

// hauler returns the lane that copies a chunk. A table of one chunk is not worth waiting for another.
func hauler(chunk *lcr.Chunk, partition, lanes int) int {
	if chunk.Index == 0 {
		return 0
	}
	return partition % lanes
}

// sharesLoads is false with a Buffer, whose lanes are all in one process, and which drops a chunk once the lead has read it.
func (t *tenure) sharesLoads() bool {
	return t.usesLanes() && t.Buffer == nil && !t.loadsAlone
}

func (f *filling) postHaul(ctx context.Context) error {
	if !f.sharesLoads() {
		return nil
	}
	f.job = &Job{Lanes: f.Lanes, Haul: &Haul{Load: f.load.Load, From: f.load.Chunks}}
	for id, in := range f.open {
		if !in.Bare {
			f.job.Haul.Tables = append(f.job.Haul.Tables, id)
		}
	}
	return f.pool.run(ctx, func(ctx context.Context, on Session) error { return on.(LaneSession).Post(ctx, f.job) })
}

func (f *filling) recallHaul(ctx context.Context) error {
	if f.job == nil {
		return nil
	}
	return f.pool.run(ctx, func(ctx context.Context, on Session) error { return on.(LaneSession).Recall(ctx, f.job) })
}

// awaitHaul returns once the other lanes have copied their chunks of a table.
func (f *filling) awaitHaul(ctx context.Context, in *intake) error {
	if !in.shared {
		return nil
	}
	var absence absence
	checkedAt := time.Now()
	return retry.Until(ctx, copiedPoll, func() (done bool, err error) {
		var report Report
		err = f.pool.run(ctx, func(ctx context.Context, on Session) error {
			copied, err := on.(LaneSession).Copied(ctx, in.Table)
			if done = copied == in.tally.Chunks; err == nil && !done {
				report, err = on.(LaneSession).Report(ctx, f.job)
			}
			return err
		})
		if done || err != nil {
			return done, err
		}
		if absence.judge(f.job, &report, time.Now()); time.Since(checkedAt) > stallCheck {
			checkedAt = time.Now()
			if whole, err := f.reaches(ctx, f.load, []*Table{in.Table}); err != nil {
				return false, err
			} else if !whole {
				report.Trouble = "Kafka has dropped some of the rows"
			}
		}
		if report.Trouble != "" {
			return false, fmt.Errorf("%w: %s", errUnshared, report.Trouble)
		}
		return false, nil
	})
}

// haul copies a lane's chunks of a load until ctx ends.
func (t *tenure) haul(ctx context.Context, job *Job, lane int) error {
	from := map[int]int64{}
	for partition, offset := range job.Haul.From {
		if partition%job.Lanes == lane {
			from[partition] = offset
		}
	}
	if len(from) == 0 {
		return nil
	}
	intakes, err := t.haulIntakes(ctx, job.Haul)
	if err != nil {
		return err
	}
	reader, err := t.topics.ReadSomeChunks(from)
	if err != nil {
		return err
	}
	defer reader.Close()
	sessions := newPool(func(ctx context.Context) (Session, error) { return t.enter(ctx, job, lane) })
	defer sessions.close()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		for {
			record, err := reader.Next(ctx)
			if chunk, ok := record.Value.(*lcr.Chunk); ok && chunk.Load == job.Haul.Load && intakes[chunk.Table] != nil &&
				hauler(chunk, record.ChunkPartition(), job.Lanes) == lane {
				err = sessions.use(ctx, intakes[chunk.Table].copying(chunk, true), group.Go)
			}
			if err != nil {
				return err
			}
		}
	})
	return group.Wait()
}

func (t *tenure) enter(ctx context.Context, job *Job, lane int) (Session, error) {
	session, err := t.lease.Open(ctx)
	if err != nil {
		return nil, err
	}
	if _, err := session.(LaneSession).Enter(ctx, job.ID, lane); err != nil {
		session.Close()
		return nil, err
	}
	return session, nil
}

// haulIntakes returns those of a haul's tables that the lead has not finished yet.
func (t *tenure) haulIntakes(ctx context.Context, haul *Haul) (map[lcr.TableID]*intake, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	m, err := t.followMarkers(ctx)
	if err != nil {
		return nil, err
	}
	load := m.Load(haul.Load)
	if load == nil {
		return nil, retry.Stopf("Kafka no longer has the load's markers")
	}
	intakes := map[lcr.TableID]*intake{}
	for _, table := range t.roster.where(func(t *Table) bool { return t.Phase == Loading && slices.Contains(haul.Tables, t.ID) }) {
		if err := t.requireSameRules(table); err != nil {
			return nil, err
		}
		if intakes[table.ID], err = t.newIntake(table, load); err != nil {
			return nil, retry.Stop(err)
		}
	}
	return intakes, nil
}
