package sandbox

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"time"
)

const (
	loopback     = "127.0.0.1"
	startTimeout = 2 * time.Minute
)

// FreePort returns a loopback port that nothing listens on. It lies below the range that
// systems give to outgoing connections, so none of those takes it while its server restarts.
func FreePort() (int, error) {
	const lowest, count = 10000, 22000
	for range 100 {
		port := lowest + rand.IntN(count)
		if listener, err := net.Listen("tcp", address(port)); err == nil {
			return port, listener.Close()
		}
	}
	return 0, errors.New("found no free port on " + loopback)
}

func address(port int) string { return fmt.Sprintf("%s:%d", loopback, port) }

func isRoot() bool { return os.Geteuid() == 0 }

// serverCanEnter reports whether a server that has dropped root can still reach dir.
func serverCanEnter(dir string) bool {
	if !isRoot() {
		return true
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if info, err := os.Stat(dir); err != nil || info.Mode()&0o001 == 0 {
			return false
		}
	}
	return true
}

func makeServerDir(server string) (string, error) {
	parent := os.TempDir()
	if !serverCanEnter(parent) {
		parent = "/tmp"
	}
	return os.MkdirTemp(parent, "millrace-"+server+"-")
}
