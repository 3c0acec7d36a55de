package lcr

// Fragment is a piece of a record that is too large for one Kafka record.
type Fragment struct {
	Writer       int64 // random, and new each time a program connects
	Number       int64 // of the whole record, within its writer
	Index, Count int64
	Data         []byte
}

// Encode returns the fragment in Avro's single-object encoding.
func (f *Fragment) Encode() []byte {
	const headerRoom = 64
	out := append(make([]byte, 0, headerRoom+len(f.Data)), fragmentFormat().header...)
	out = appendLong(appendLong(appendLong(appendLong(out, f.Writer), f.Number), f.Index), f.Count)
	return appendBytes(out, f.Data)
}

func (s *scanner) fragment() *Fragment {
	return &Fragment{Writer: s.long(), Number: s.long(), Index: s.long(), Count: s.long(), Data: s.bytes()}
}
