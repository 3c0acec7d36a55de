//go:build unix

package sandbox

import (
	"os"
	"os/exec"
	"syscall"
)

// nobody is the user and group that PostgreSQL runs as in place of root, which it refuses.
const nobody = 65534

func dropRoot(cmd *exec.Cmd) {
	if isRoot() {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
}

// handOver gives path to the user that dropRoot switches to.
func handOver(path string) error {
	if isRoot() {
		return os.Chown(path, nobody, nobody)
	}
	return nil
}
