package compare

import (
	"bufio"
	"bytes"
	"errors"
	"hash/maphash"
	"io"
	"os"

	"github.com/millrace-db/millrace/internal/retry"
)

const (
	// joinBudget bounds the memory of one table's rows.
	joinBudget = 12 << 20
	entryCost  = 100
	fanOut     = 32
)

// mismatch is a row that the other side lacks or has otherwise. The row that one side lacks is nil.
type mismatch struct {
	source, target []byte
	place          []byte // of the target's
}

// join pairs the source's rows with the target's. It is given all the first before any of the second.
// Beyond its budget it spreads both over temporary files by their identity, and joins each pair of those.
type join struct {
	*layout
	budget int
	emit   func(mismatch) error

	waiting map[string]*unmatched // the source's, by identity
	size    int
	spills  []*spill
	seed    maphash.Seed
	scratch [2][]byte
}

type unmatched struct {
	row    []byte
	copies int64
}

func newJoin(l *layout, budget int, emit func(mismatch) error) *join {
	return &join{layout: l, budget: budget, emit: emit, waiting: map[string]*unmatched{}, seed: maphash.MakeSeed()}
}

func (j *join) spillFor(row []byte) *spill {
	return j.spills[maphash.Bytes(j.seed, j.identity(&j.scratch[0], row))%fanOut]
}

func (j *join) addSource(row []byte) error {
	if j.spills != nil {
		s := j.spillFor(row)
		s.sources++
		return s.add(row)
	}
	identity := j.identity(&j.scratch[0], row)
	if known := j.waiting[string(identity)]; known != nil {
		known.copies++
		return nil
	}
	j.waiting[string(identity)] = &unmatched{append([]byte{}, row...), 1}
	// One row alone cannot be spread, however large.
	if j.size += entryCost + len(identity) + len(row); j.size <= j.budget || len(j.waiting) == 1 {
		return nil
	}
	for range fanOut {
		s, err := newSpill()
		if err != nil {
			return err
		}
		j.spills = append(j.spills, s)
	}
	return j.drain(j.addSource)
}

func (j *join) drain(visit func(row []byte) error) error {
	waiting := j.waiting
	j.waiting = nil
	for _, entry := range waiting {
		for range entry.copies {
			if err := visit(entry.row); err != nil {
				return err
			}
		}
	}
	return nil
}

// addTarget takes a row with its place.
func (j *join) addTarget(line []byte) error {
	place, row := unplaced(line)
	if j.spills != nil {
		return j.spillFor(row).add(line)
	}
	partner := j.waiting[string(j.identity(&j.scratch[0], row))]
	if partner == nil || partner.copies == 0 {
		return j.emit(mismatch{target: append([]byte{}, row...), place: place})
	}
	if partner.copies--; bytes.Equal(j.content(&j.scratch[0], partner.row), j.content(&j.scratch[1], row)) {
		return nil
	}
	return j.emit(mismatch{partner.row, row, place})
}

func (j *join) finish() error {
	for _, s := range j.spills {
		if err := j.rejoin(s); err != nil {
			return err
		}
	}
	return j.drain(func(row []byte) error { return j.emit(mismatch{source: row}) })
}

func (j *join) rejoin(s *spill) error {
	inner := newJoin(j.layout, j.budget, j.emit)
	defer inner.close()
	err := s.replay(func(line []byte) error {
		if s.sources--; s.sources >= 0 {
			return inner.addSource(line)
		}
		return inner.addTarget(line)
	})
	if s.close(); err != nil {
		return err
	}
	return inner.finish()
}

func (j *join) close() {
	for _, s := range j.spills {
		s.close()
	}
}

// spill is a temporary file of the source's rows, and then the target's.
type spill struct {
	file    *os.File
	out     *bufio.Writer
	sources int64
}

func newSpill() (*spill, error) {
	file, err := os.CreateTemp("", "millrace-compare-")
	if err != nil {
		return nil, noRoom(err)
	}
	_ = os.Remove(file.Name()) // Where an open file can go, even a killed process leaves no rows behind.
	return &spill{file: file, out: bufio.NewWriterSize(file, 32<<10)}, nil
}

func (s *spill) add(line []byte) error {
	_, _ = s.out.Write(line) // The next write repeats its error.
	return noRoom(s.out.WriteByte('\n'))
}

func (s *spill) replay(visit func(line []byte) error) error {
	if err := s.out.Flush(); err != nil {
		return noRoom(err)
	}
	if _, err := s.file.Seek(0, io.SeekStart); err != nil {
		return err
	}
	for in := bufio.NewReaderSize(s.file, 64<<10); ; {
		line, err := in.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = visit(line[:len(line)-1])
		}
		if err != nil {
			return err
		}
	}
}

func (s *spill) close() {
	if s.file.Close() == nil {
		_ = os.Remove(s.file.Name())
	}
}

func noRoom(err error) error {
	if err == nil {
		return nil
	}
	return retry.Stopf("so many rows differ that they need temporary files: %w; set TMPDIR to a directory with room", err)
}
