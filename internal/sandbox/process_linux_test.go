package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func TestProcessReportsItsOwnRun(t *testing.T) {
	log := filepath.Join(t.TempDir(), "log")
	first, err := StartProcess(log, "sh", "-c", "echo broken; exit 3")
	must(t, err)
	var exit *exec.ExitError
	if err := first.Wait(); !errors.As(err, &exit) || exit.ExitCode() != 3 || !strings.Contains(err.Error(), "broken") {
		t.Errorf("got %v, want status 3 and the output", err)
	}
	if err := first.Await(t.Context(), func(context.Context) error { return errors.New("no") }); err == nil {
		t.Error("a dead program was ready")
	}

	second, err := StartProcess(log, "sh", "-c", "trap 'exit 0' TERM; echo up; while :; do :; done")
	must(t, err)
	defer second.Kill()
	eventually(t, "output and work", func() bool { return second.Output() == "up\n" && second.CPUTime() > 0 })
	must(t, second.Terminate())
	if second.PeakRSS() == 0 {
		t.Error("no peak memory was recorded")
	}
}

func TestChildDiesWithItsParent(t *testing.T) {
	const logVariable = "SANDBOX_TEST_CHILD_LOG"
	if log := os.Getenv(logVariable); log != "" { // this is the parent, started below
		child, err := StartProcess(log, "sleep", "60")
		must(t, err)
		fmt.Println(child.cmd.Process.Pid)
		must(t, child.Wait())
		return
	}
	log := filepath.Join(t.TempDir(), "log")
	t.Setenv(logVariable, log)
	parent, err := StartProcess(log, os.Args[0], "-test.run=^"+t.Name()+"$")
	must(t, err)
	defer parent.Kill()
	var child int
	eventually(t, "the child", func() bool {
		_, err := fmt.Sscan(parent.Output(), &child)
		return err == nil && residentHighWater(child) > 0
	})
	parent.Kill()
	eventually(t, "the child's death", func() bool { return residentHighWater(child) == 0 })
}
