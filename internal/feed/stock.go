package feed

import (
	"bytes"
	"context"
	"encoding/binary"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/millrace-db/millrace/internal/feed/envelope"
	"github.com/millrace-db/millrace/internal/lcr"
	"github.com/millrace-db/millrace/internal/spool"
)

// What an entry of a stock says of its row.
const (
	wantedRow      = iota // a load has it
	keptRecord            // a record sets it
	outdatedRecord        // a record of another shape sets it
	addedCopy             // a record without a key adds one
	removedCopy           // a record takes one away
)

// identityHead is a partition and whether a key follows, or else a whole row.
const identityHead = 5

// stock sets the rows that a topic's records leave against those that it should have, in bounded memory.
type stock struct {
	*spool.Spool
	identity []byte
}

func newStock() *stock { return &stock{Spool: spool.New(spool.Budget)} }

func (s *stock) add(partition int32, key []byte, row lcr.Row, kind byte, payload []byte) error {
	s.identity = binary.BigEndian.AppendUint32(s.identity[:0], uint32(partition))
	if key != nil {
		s.identity = append(append(s.identity, 1), key...)
	} else {
		s.identity = append(append(s.identity, 0), row...)
	}
	return s.Add(s.identity, []byte{kind}, payload)
}

func (s *stock) want(partition int32, key []byte, row lcr.Row) error {
	return s.add(partition, key, row, wantedRow, row)
}

// replay takes a topic's next record. Only one without a key is decoded.
func (s *stock) replay(record *kgo.Record, outdated bool, decoder *envelope.Decoder) error {
	switch {
	case record.Value == nil:
		return s.add(record.Partition, record.Key, nil, removedCopy, nil)
	case record.Key != nil && outdated:
		return s.add(record.Partition, record.Key, nil, outdatedRecord, record.Value)
	case record.Key != nil:
		return s.add(record.Partition, record.Key, nil, keptRecord, record.Value)
	}
	event, err := decoder.Decode(record.Value)
	if err == nil && event.Before != nil {
		err = s.add(record.Partition, nil, event.Before, removedCopy, nil)
	}
	if err == nil && event.After != nil {
		err = s.add(record.Partition, nil, event.After, addedCopy, record.Value)
	}
	return err
}

// item is all that a stock has under one key or, without keys, of one row.
type item struct {
	partition int32
	key       []byte

	held     int    // copies that the topic has
	value    []byte // of a record that left one
	outdated bool

	wanted int
	row    lcr.Row
}

func (it *item) add(kind byte, payload []byte) {
	switch kind {
	case wantedRow:
		it.wanted, it.row = it.wanted+1, append(it.row[:0], payload...)
	case removedCopy:
		it.held = max(it.held-1, 0)
	case addedCopy:
		it.held, it.value = it.held+1, append(it.value[:0], payload...)
	default:
		it.held, it.value, it.outdated = 1, append(it.value[:0], payload...), kind == outdatedRecord
	}
}

// each visits the items, which are valid only during the call.
func (s *stock) each(ctx context.Context, visit func(*item) error) error {
	it := item{row: lcr.Row{}}
	var identity []byte
	finish := func() error {
		if it.held+it.wanted == 0 {
			return ctx.Err()
		}
		if it.partition, it.key = int32(binary.BigEndian.Uint32(identity)), nil; identity[identityHead-1] == 1 {
			it.key = identity[identityHead:]
		}
		if err := visit(&it); err != nil {
			return err
		}
		it.held, it.wanted = 0, 0
		return ctx.Err()
	}
	err := s.Each(func(key, entry []byte) error {
		if !bytes.Equal(key, identity) {
			if err := finish(); err != nil {
				return err
			}
			identity = append(identity[:0], key...)
		}
		it.add(entry[0], entry[1:])
		return nil
	})
	if err != nil {
		return err
	}
	return finish()
}
