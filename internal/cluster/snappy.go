package cluster

import (
	"bytes"

	"github.com/klauspost/compress/snappy/xerial"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Snappy compresses in small blocks, as Java's producer does. A broker unpacks
// each batch to check it, and takes twice as long over the client's own single block.
type Snappy struct{}

func (Snappy) Compress(dst *bytes.Buffer, src []byte, _ ...kgo.CompressFlag) ([]byte, kgo.CompressionCodecType) {
	dst.Grow(len(src) / 2)
	return xerial.Encode(dst.AvailableBuffer(), src), kgo.CodecSnappy
}
