package lcr

import "github.com/zeebo/xxh3"

// Chunk is rows of one table in one load.
type Chunk struct {
	Load  string
	Table TableID
	Index int64 // from 0, within the table and the load
	Rows  int64
	Data  []byte // whole lines in the text format of PostgreSQL's COPY, of the table's written columns

	whence string
}

// FoundAt notes where in Kafka the chunk was, for errors that only its table can show.
func (c *Chunk) FoundAt(whence string) { c.whence = whence }

// Whence returns what FoundAt has noted.
func (c *Chunk) Whence() string { return c.whence }

// Encode returns the chunk in Avro's single-object encoding.
func (c *Chunk) Encode() []byte {
	const headerRoom = 64
	out := append(make([]byte, 0, headerRoom+len(c.Load)+len(c.Data)), chunkFormat().header...)
	out = appendLong(appendLong(appendLong(appendBytes(out, c.Load), int64(c.Table)), c.Index), c.Rows)
	return appendBytes(out, c.Data)
}

func (s *scanner) chunk() *Chunk {
	return &Chunk{Load: string(s.bytes()), Table: TableID(s.long()), Index: s.long(), Rows: s.long(), Data: s.bytes()}
}

// Tally sums up chunks, in any order.
type Tally struct {
	Chunks   int64 `json:"chunks"`
	Rows     int64 `json:"rows"`
	Checksum int64 `json:"checksum"`
}

// Add counts a chunk.
func (t *Tally) Add(c *Chunk) {
	t.Chunks++
	t.Rows += c.Rows
	t.Checksum += int64(xxh3.Hash(c.Data))
}
