package lcr

import (
	"encoding/binary"
	"errors"

	"github.com/millrace-db/millrace/internal/offsets"
)

// Rows are encoded here, without goavro, which is a hundred times slower at it.
// Avro's long is encoding/binary's zig-zag varint.

var errDamaged = errors.New("the record is damaged")

func appendLong(b []byte, n int64) []byte { return binary.AppendVarint(b, n) }

func appendBytes[T string | []byte](b []byte, data T) []byte {
	return append(appendLong(b, int64(len(data))), data...)
}

func appendBool(b []byte, v bool) []byte {
	if v {
		return append(b, 1)
	}
	return append(b, 0)
}

func appendLSN(b []byte, l offsets.LSN) []byte {
	return appendLong(appendLong(b, int64(l.High)), int64(l.Low))
}

func appendPosition(b []byte, p offsets.Position) []byte {
	return appendLong(appendLSN(b, p.Commit), int64(p.Place))
}

func appendCommit(b []byte, c offsets.Commit) []byte {
	return appendLong(appendLong(appendLSN(b, c.LSN), int64(c.XID)), c.Time)
}

// An array is a series of counted blocks that ends with an empty one.
const (
	blockOfOne = 2
	endOfArray = 0
)

// scanner reads Avro's binary encoding. After the first fault it yields zeros, which end every array.
type scanner struct {
	rest    []byte
	damaged bool
}

func (s *scanner) fail() { s.rest, s.damaged = nil, true }

func (s *scanner) long() int64 {
	n, size := binary.Varint(s.rest)
	if size <= 0 {
		s.fail()
		return 0
	}
	s.rest = s.rest[size:]
	return n
}

// count reads a length, of bytes or of items. Each item takes a byte at least.
func (s *scanner) count() int {
	n := s.long()
	if n < 0 || n > int64(len(s.rest)) {
		s.fail()
		return 0
	}
	return int(n)
}

func (s *scanner) bytes() []byte {
	n := s.count()
	data := s.rest[:n:n]
	s.rest = s.rest[n:]
	return data
}

func (s *scanner) bool() bool { return s.byte() == 1 }

func (s *scanner) byte() byte {
	if len(s.rest) == 0 {
		s.fail()
		return 0
	}
	b := s.rest[0]
	s.rest = s.rest[1:]
	return b
}

func (s *scanner) each(item func()) {
	for n := s.count(); n > 0; n = s.count() {
		for ; n > 0 && !s.damaged; n-- {
			item()
		}
	}
}

func (s *scanner) lsn() offsets.LSN {
	return offsets.LSN{High: uint64(s.long()), Low: uint64(s.long())}
}

func (s *scanner) position() offsets.Position {
	return offsets.Position{Commit: s.lsn(), Place: uint64(s.long())}
}

func (s *scanner) commit() offsets.Commit {
	return offsets.Commit{LSN: s.lsn(), XID: uint64(s.long()), Time: s.long()}
}

func (s *scanner) finish() error {
	if s.damaged || len(s.rest) > 0 {
		return errDamaged
	}
	return nil
}
