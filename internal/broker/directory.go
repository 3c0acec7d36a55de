package broker

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

const (
	dirVariable = "MILLRACE_BUFFER_DIR"
	// defaultParent is not /tmp, which is often held in memory.
	defaultParent = "/var/tmp"
	// A process that has just been killed keeps its lock until the kernel has cleared it away.
	dyingPolls, dyingPause = 25, 20 * time.Millisecond
)

var errRunning = errors.New("another `millrace run` on this machine is already running this pipeline")

// root holds a directory for each of the user's brokers. A lock on such a directory says that its
// broker lives. A lock on root is held while one is made or judged dead, so the two never overlap.
func root() string {
	return filepath.Join(cmp.Or(os.Getenv(dirVariable), defaultParent), fmt.Sprint("millrace-buffer-", os.Getuid()))
}

// dirPath hashes the key, since a socket's whole path must fit in about 100 bytes.
func dirPath(key string) string {
	sum := sha256.Sum256([]byte(key))
	return filepath.Join(root(), fmt.Sprintf("%x", sum[:6]))
}

func socketPath(key string) string { return filepath.Join(dirPath(key), "sock") }

// directory is one broker's place on disk, locked for as long as it lives.
type directory struct {
	path string
	lock *os.File
}

// claim makes an empty directory for key.
func claim(key string) (*directory, error) {
	for range dyingPolls {
		dir, err := tryClaim(dirPath(key))
		switch {
		case err == nil:
			return dir, nil
		case !errors.Is(err, errRunning):
			return nil, unusable(err)
		}
		time.Sleep(dyingPause)
	}
	return nil, errRunning
}

func tryClaim(path string) (*directory, error) {
	if err := os.MkdirAll(root(), 0o700); err != nil {
		return nil, err
	}
	if err := checkPrivate(root()); err != nil {
		return nil, err
	}
	rootLock, err := lock(root(), true)
	if err != nil {
		return nil, err
	}
	defer rootLock.Close()

	if err := sweep(); err != nil {
		return nil, err
	}
	if err := os.Mkdir(path, 0o700); errors.Is(err, fs.ErrExist) {
		return nil, errRunning
	} else if err != nil {
		return nil, err
	}
	held, err := lock(path, false)
	if err != nil {
		return nil, err
	}
	return &directory{path, held}, nil
}

// sweep removes what killed brokers left, whatever their keys: some will never start again.
func sweep() error {
	entries, err := os.ReadDir(root())
	if err != nil {
		return err
	}
	for _, entry := range entries {
		path := filepath.Join(root(), entry.Name())
		held, err := lock(path, false)
		if errors.Is(err, errRunning) || errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return err
		}
		if err := errors.Join(os.RemoveAll(path), held.Close()); err != nil {
			return err
		}
	}
	return nil
}

func (d *directory) release() {
	_ = os.RemoveAll(d.path) // The next start sweeps up whatever stays.
	d.lock.Close()
}

func unusable(err error) error {
	return fmt.Errorf("%w (set %s to a writable directory with a short path to keep the buffer there)", err, dirVariable)
}
