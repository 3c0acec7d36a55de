// Package broker runs a Kafka broker inside the process, for pipelines without one.
//
// It is only a buffer on disk. kfake cannot be trusted to recover from a crash,
// so every start is empty, and its users must be able to lose all that it holds.
package broker

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// segmentBytes is the unit in which deleting records frees the disk.
	segmentBytes = 32 << 20
	// fetchBytes bounds memory: the broker builds each response whole, several times over.
	fetchBytes = 4 << 20
)

// ErrNotRunning is Find's answer when no process runs the broker.
var ErrNotRunning = errors.New("the pipeline has no kafka block, and no `millrace run` of yours is running it on this machine")

// Broker is a running broker. It listens on a Unix socket that only its user can reach.
type Broker struct {
	socket string
	close  func()
}

// Start runs an empty broker, unless one with this key is running.
func Start(key string) (*Broker, error) {
	dir, err := claim(key)
	if err != nil {
		return nil, fmt.Errorf("starting the embedded broker: %w", err)
	}
	socket := socketPath(key)
	cluster, err := kfake.NewCluster(
		kfake.NumBrokers(1),
		kfake.DataDir(filepath.Join(dir.path, "data")),
		kfake.BrokerConfigs(map[string]string{"log.segment.bytes": strconv.Itoa(segmentBytes)}),
		kfake.ListenFn(func(string, string) (net.Listener, error) {
			inner, err := net.Listen("unix", socket)
			return listener{inner}, err
		}),
	)
	if err != nil {
		dir.release()
		return nil, fmt.Errorf("starting the embedded broker: %w", unusable(err))
	}
	return &Broker{socket: socket, close: sync.OnceFunc(func() {
		cluster.Close()
		dir.release()
	})}, nil
}

// Options connect a client to the broker. A larger FetchMaxBytes after them costs several times its size in memory.
func (b *Broker) Options() []kgo.Opt { return options(b.socket) }

// Close stops the broker and removes its files.
func (b *Broker) Close() { b.close() }

// Find returns the Options of the broker that any process of this user runs under key, or ErrNotRunning.
func Find(key string) ([]kgo.Opt, error) {
	socket := socketPath(key)
	err := probe(socket)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED) {
		return nil, ErrNotRunning
	}
	if err != nil {
		return nil, fmt.Errorf("finding the embedded broker: %w", err)
	}
	return options(socket), nil
}

func probe(socket string) error {
	if err := checkPrivate(root()); err != nil {
		return err
	}
	conn, err := net.Dial("unix", socket)
	if err != nil {
		return err
	}
	return conn.Close()
}

func options(socket string) []kgo.Opt {
	return []kgo.Opt{
		kgo.SeedBrokers(placeholder{}.String()),
		kgo.Dialer(func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", socket)
		}),
		kgo.FetchMaxBytes(fetchBytes),
	}
}

// listener gives kfake the host and port that Kafka's protocol has to advertise. Nobody dials them.
type listener struct{ net.Listener }

func (listener) Addr() net.Addr { return placeholder{} }

type placeholder struct{}

func (placeholder) Network() string { return "unix" }
func (placeholder) String() string  { return "embedded.invalid:9092" }
