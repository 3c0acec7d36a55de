package trail

import (
	"errors"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"
)

// largestInflated bounds one of Kafka's batches once it is decompressed, and about what a fetch may add up to.
// Millrace writes a megabyte at most, but a mirror may join many of those.
const largestInflated = 32 << 20

var errInflatedEnough = errors.New("enough has been decompressed for one fetch")

// boundedCodecs is the client's own decompressor, which only a client can make with a bound.
var boundedCodecs = sync.OnceValue(func() kgo.Decompressor {
	client, _ := kgo.NewClient(kgo.MaxDecompressBatchBytes(largestInflated)) // The option is valid, and nothing is dialled.
	defer client.Close()
	return client.OptValue(kgo.WithDecompressor).(kgo.Decompressor)
})

// inflater keeps a small fetch of many batches from filling the memory. The client fetches what it refuses again.
type inflater struct{ spent atomic.Int64 }

func (i *inflater) Decompress(compressed []byte, codec kgo.CompressionCodecType) ([]byte, error) {
	if i.spent.Load() > largestInflated {
		return nil, errInflatedEnough
	}
	inflated, err := boundedCodecs().Decompress(compressed, codec)
	i.spent.Add(int64(len(inflated)))
	return inflated, err
}
