package compare

import (
	"cmp"
	"context"
	"math/rand/v2"
	"runtime"
	"sync"

	"github.com/zeebo/xxh3"
	"golang.org/x/sync/errgroup"

	"github.com/millrace-db/millrace/internal/progress"
)

const (
	// buckets is how finely a table is divided to narrow its differences down.
	buckets = 4096
	// fewRows are read sooner than they are narrowed down.
	fewRows = 10_000
)

// Readers is how many parts are read at once at each end.
var Readers = min(max(runtime.GOMAXPROCS(0), 2), 4)

// search finds a pair's differences. It reads the table a fixed number of times, however many there are:
// for one sum, which is all that an equal table takes; for a sum in each bucket; and for the rows of the buckets that differ.
type search struct {
	*pair
	bars *progress.Bars
	name string
	seed uint64

	mu   sync.Mutex // guards what the readers add to
	rows int64      // of the source, after the rules
}

func newSearch(p *pair, bars *progress.Bars, name string) *search {
	return &search{pair: p, bars: bars, name: name, seed: rand.Uint64()}
}

// run gives emit each mismatch, one at a time. It skips the first sum if some are expected.
func (s *search) run(ctx context.Context, expected bool, emit func(mismatch) error) error {
	count := buckets
	// Buckets cost a database several times what a plain sum does, and cost us nothing.
	if s.hashable && (!expected || s.source.Parts() == 1) {
		count = 1
	}
	suspects, most, err := s.narrow(ctx, count)
	if err == nil && len(suspects) > 0 && count == 1 && most > fewRows {
		count = buckets
		suspects, _, err = s.narrow(ctx, count)
	}
	if err == nil && len(suspects) > 0 {
		err = s.sift(ctx, count, suspects, emit)
	} else if err == nil {
		return nil
	}
	// Finding nothing proves nothing either: a label renamed between two passes moves its rows to other buckets.
	return cmp.Or(s.requireUnchanged(ctx), err)
}

// narrow returns the buckets whose sums differ, and the most rows that either side has.
func (s *search) narrow(ctx context.Context, count int) (suspects []int, most int64, err error) {
	bar := s.bars.Table(s.name, int64(s.source.Parts()+s.target.Parts()))
	defer bar.Abort()
	var sums [2][]Sum
	var rows [2]int64
	group, ctx := errgroup.WithContext(ctx)
	for end, side := range s.sides() {
		sums[end] = make([]Sum, count)
		group.Go(func() error {
			return eachPart(ctx, side, func(ctx context.Context, part int) error {
				found, err := s.sum(ctx, side, part, count)
				s.mu.Lock()
				defer s.mu.Unlock()
				before := rows[0]
				for i, sum := range found {
					sums[end][i] = Sum{sums[end][i].Rows + sum.Rows, sums[end][i].Hash + sum.Hash}
					rows[end] += sum.Rows
				}
				bar.Add(1, rows[0]-before)
				return err
			})
		})
	}
	if err := group.Wait(); err != nil {
		return nil, 0, err
	}
	for i := range count {
		if sums[0][i] != sums[1][i] {
			suspects = append(suspects, i)
		}
	}
	s.rows = rows[0]
	return suspects, max(rows[0], rows[1]), nil
}

// side is one end of a pair.
type side struct {
	Relation
	read   func(ctx context.Context, part int, reading Reading, take func(rows []byte) error) error
	hashed []string
	places bool // a mismatch needs them
}

func (s *search) sides() [2]side {
	return [2]side{{s.source, s.readSource, s.sourceHashed, false}, {s.target, s.readTarget, s.targetHashed, true}}
}

func (s *search) sum(ctx context.Context, side side, part, count int) ([]Sum, error) {
	if s.hashable {
		return side.Relation.(Summer).Sum(ctx, part, Digest{side.hashed, s.seed, count})
	}
	sums := make([]Sum, count)
	var scratch []byte
	return sums, side.read(ctx, part, Reading{}, func(rows []byte) error {
		return eachRow(rows, func(row []byte) error {
			hash := s.hash(&scratch, row)
			sum := &sums[hash.Hi%uint64(count)]
			sum.Rows, sum.Hash = sum.Rows+1, sum.Hash+hash.Lo
			return nil
		})
	})
}

func (s *search) hash(scratch *[]byte, row []byte) xxh3.Uint128 {
	return xxh3.Hash128Seed(s.content(scratch, row), s.seed)
}

// sift joins the rows of some buckets. Both versions of a changed row are among them, since each upsets its own.
func (s *search) sift(ctx context.Context, count int, suspects []int, emit func(mismatch) error) error {
	bar := s.bars.Table(s.name+", differences", int64(s.source.Parts()+s.target.Parts()))
	defer bar.Abort()
	suspect := make([]bool, count)
	for _, bucket := range suspects {
		suspect[bucket] = true
	}
	j := newJoin(&s.layout, joinBudget, emit)
	defer j.close()
	var scratch []byte
	for _, side := range s.sides() {
		reading, add := Reading{Places: side.places}, j.addSource
		if side.places {
			add = j.addTarget
		}
		if s.hashable && len(suspects) < count {
			reading.Within, reading.Buckets = &Digest{side.hashed, s.seed, count}, suspects
		}
		take := func(line []byte) error {
			row := line
			if side.places {
				_, row = unplaced(line)
			}
			if !s.hashable && !suspect[s.hash(&scratch, row).Hi%uint64(count)] {
				return nil
			}
			bar.Add(0, 1)
			return add(line)
		}
		err := eachPart(ctx, side, func(ctx context.Context, part int) error {
			defer bar.Add(1, 0)
			return side.read(ctx, part, reading, func(rows []byte) error {
				s.mu.Lock()
				defer s.mu.Unlock()
				return eachRow(rows, take)
			})
		})
		if err != nil {
			return err
		}
	}
	return j.finish()
}

func eachPart(ctx context.Context, relation Relation, work func(ctx context.Context, part int) error) error {
	group, inner := errgroup.WithContext(ctx)
	group.SetLimit(Readers)
	for part := 0; part < relation.Parts() && inner.Err() == nil; part++ {
		group.Go(func() error { return work(inner, part) })
	}
	return cmp.Or(group.Wait(), ctx.Err())
}
