package sandbox

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// clockTick is the unit of the times in /proc.
const clockTick = 10 * time.Millisecond

func tieToParent(cmd *exec.Cmd, sig syscall.Signal) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Pdeathsig = sig
	// Ctrl-C then reaches only the parent, which can stop its children in order.
	cmd.SysProcAttr.Setpgid = true
}

func residentHighWater(pid int) int64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0
	}
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kilobytes int64
	if _, err := fmt.Sscan(rest, &kilobytes); err != nil {
		return 0
	}
	return kilobytes << 10
}

// familyCPUTime sums the process, the children it has reaped and those still running.
func familyCPUTime(pid int) time.Duration {
	// Fields of /proc/PID/stat, counted from the one after the command's name.
	const parent, firstTime, lastTime = 1, 11, 14

	id := strconv.Itoa(pid)
	paths, _ := filepath.Glob("/proc/[0-9]*/stat")
	var total time.Duration
	for _, path := range paths {
		stat, _ := os.ReadFile(path) // empty if the process has just gone
		fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
		if len(fields) <= lastTime || (path != "/proc/"+id+"/stat" && fields[parent] != id) {
			continue
		}
		for _, field := range fields[firstTime : lastTime+1] {
			ticks, _ := strconv.Atoi(field)
			total += time.Duration(ticks) * clockTick
		}
	}
	return total
}
