//go:build !linux

package sandbox

import (
	"os/exec"
	"syscall"
	"time"
)

// Only Linux has a parent-death signal and /proc. Elsewhere children stay in the parent's
// process group, so Ctrl-C still ends them, and a running program is not measured.

func tieToParent(*exec.Cmd, syscall.Signal) {}

func residentHighWater(int) int64 { return 0 }

func familyCPUTime(int) time.Duration { return 0 }
