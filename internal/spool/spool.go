// Package spool brings together the entries that share a key, in bounded memory. It is an external merge sort.
package spool

import (
	"bufio"
	"bytes"
	"cmp"
	"container/heap"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/millrace-db/millrace/internal/retry"
)

const (
	// Budget is a fit size for a Spool's memory.
	Budget     = 8 << 20
	entryCost  = 24
	headerSize = 8
	readBuffer = 8 << 10
)

// Spool is entries in memory and, beyond its budget, in a temporary file. It is for one goroutine.
type Spool struct {
	budget  int
	data    []byte // entries: the two lengths, the key and the value
	entries []entry

	file *os.File
	ends []int64 // of the sorted runs in file
}

type entry struct {
	hash     uint64
	from, to int
}

// New returns an empty Spool, to be closed.
func New(budget int) *Spool { return &Spool{budget: budget} }

// Add copies an entry, whose value is given in parts.
func (s *Spool) Add(key []byte, value ...[]byte) error {
	from := len(s.data)
	s.data = append(append(s.data, make([]byte, headerSize)...), key...)
	for _, part := range value {
		s.data = append(s.data, part...)
	}
	binary.LittleEndian.PutUint32(s.data[from:], uint32(len(key)))
	binary.LittleEndian.PutUint32(s.data[from+4:], uint32(len(s.data)-from-headerSize))
	if s.entries = append(s.entries, entry{xxh3.Hash(key), from, len(s.data)}); len(s.data)+entryCost*len(s.entries) < s.budget {
		return nil
	}
	return s.spill()
}

func split(encoded []byte) (key, value []byte) {
	end := headerSize + binary.LittleEndian.Uint32(encoded)
	return encoded[headerSize:end], encoded[end:]
}

func (s *Spool) sort() {
	slices.SortFunc(s.entries, func(a, b entry) int {
		if a.hash != b.hash {
			return cmp.Compare(a.hash, b.hash)
		}
		keyA, _ := split(s.data[a.from:a.to])
		keyB, _ := split(s.data[b.from:b.to])
		return cmp.Or(bytes.Compare(keyA, keyB), cmp.Compare(a.from, b.from))
	})
}

func (s *Spool) spill() (err error) {
	if s.file == nil {
		if s.file, err = os.CreateTemp("", "millrace-spool-"); err != nil {
			return noRoom(err)
		}
		_ = os.Remove(s.file.Name()) // Where an open file can go, even a killed process leaves no rows behind.
		s.ends = []int64{0}
	}
	s.sort()
	out := bufio.NewWriterSize(s.file, 64<<10)
	for _, e := range s.entries {
		_, _ = out.Write(s.data[e.from:e.to]) // Flush repeats its error.
	}
	s.ends = append(s.ends, s.ends[len(s.ends)-1]+int64(len(s.data)))
	s.data, s.entries = s.data[:0], s.entries[:0]
	return noRoom(out.Flush())
}

// Each visits all entries: those of one key together, in the order that they were added.
// The slices are valid only during the call. It can be called again.
func (s *Spool) Each(visit func(key, value []byte) error) error {
	if s.file == nil {
		s.sort()
		for _, e := range s.entries {
			if err := visit(split(s.data[e.from:e.to])); err != nil {
				return err
			}
		}
		return nil
	}
	if err := s.spill(); err != nil {
		return err
	}
	s.data, s.entries = nil, nil
	return s.merge(visit)
}

func (s *Spool) merge(visit func(key, value []byte) error) error {
	var open runs
	for i, end := range s.ends[1:] {
		r := &run{number: i, in: bufio.NewReaderSize(io.NewSectionReader(s.file, s.ends[i], end-s.ends[i]), readBuffer)}
		if more, err := r.advance(); err != nil {
			return err
		} else if more {
			open = append(open, r)
		}
	}
	for heap.Init(&open); len(open) > 0; {
		if err := visit(open[0].key, open[0].value); err != nil {
			return err
		}
		if more, err := open[0].advance(); err != nil {
			return err
		} else if more {
			heap.Fix(&open, 0)
		} else {
			heap.Pop(&open)
		}
	}
	return nil
}

// Close removes the file.
func (s *Spool) Close() {
	if s.file != nil && s.file.Close() == nil {
		_ = os.Remove(s.file.Name())
	}
}

// run is a sorted part of the file, and its next entry.
type run struct {
	number             int
	in                 *bufio.Reader
	hash               uint64
	buffer, key, value []byte
}

func (r *run) advance() (more bool, err error) {
	header, err := r.in.Peek(headerSize)
	if errors.Is(err, io.EOF) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	size := headerSize + int(binary.LittleEndian.Uint32(header[4:]))
	r.buffer = slices.Grow(r.buffer[:0], size)[:size]
	if _, err := io.ReadFull(r.in, r.buffer); err != nil {
		return false, err
	}
	r.key, r.value = split(r.buffer)
	r.hash = xxh3.Hash(r.key)
	return true, nil
}

// runs is a heap.
type runs []*run

func (h runs) Len() int      { return len(h) }
func (h runs) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *runs) Push(r any)   { *h = append(*h, r.(*run)) }

func (h runs) Less(i, j int) bool {
	a, b := h[i], h[j]
	if a.hash != b.hash {
		return a.hash < b.hash
	}
	return cmp.Or(bytes.Compare(a.key, b.key), cmp.Compare(a.number, b.number)) < 0
}

func (h *runs) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}

func noRoom(err error) error {
	if err == nil {
		return nil
	}
	return retry.Stopf("so many rows need a temporary file: %w; set TMPDIR to a directory with room", err)
}
