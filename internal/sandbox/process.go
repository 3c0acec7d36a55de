package sandbox

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"
)

const (
	stopTimeout    = 30 * time.Second
	sampleInterval = 200 * time.Millisecond
	logTailLines   = 30
)

// Process is a running program whose output goes to a log file.
// On Linux it dies with the process that started it.
type Process struct {
	cmd      *exec.Cmd
	logPath  string
	logStart int64 // where this run's output begins
	done     chan struct{}
	exit     error // set before done is closed

	mu      sync.Mutex
	peakRSS int64
}

// StartProcess runs program, appending its standard output and error to the file at logPath.
func StartProcess(logPath, program string, args ...string) (*Process, error) {
	return StartCommand(logPath, exec.Command(program, args...))
}

// StartCommand is StartProcess for a command that needs its own environment or directory.
func StartCommand(logPath string, cmd *exec.Cmd) (*Process, error) {
	return start(logPath, cmd, syscall.SIGKILL)
}

func start(logPath string, cmd *exec.Cmd, onParentDeath syscall.Signal) (*Process, error) {
	log, err := os.OpenFile(logPath, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	info, err := log.Stat()
	if err != nil {
		return nil, err
	}
	cmd.Stdout, cmd.Stderr = log, log
	tieToParent(cmd, onParentDeath)

	p := &Process{cmd: cmd, logPath: logPath, logStart: info.Size(), done: make(chan struct{})}
	started := make(chan error)
	go func() {
		// Linux ties a child to the thread that forked it, so that thread must outlive it.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			p.exit = cmd.Wait()
			close(p.done)
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	go p.watchMemory()
	return p, nil
}

// Done is closed once the program has exited.
func (p *Process) Done() <-chan struct{} { return p.done }

// Wait blocks until the program exits. Unless its status was 0, the error wraps an
// *exec.ExitError and quotes the end of the output.
func (p *Process) Wait() error {
	<-p.done
	if p.exit != nil {
		return p.explain(p.exit)
	}
	return nil
}

// Signal sends sig to the program.
func (p *Process) Signal(sig os.Signal) error {
	p.PeakRSS() // perhaps the last chance to read it
	return p.cmd.Process.Signal(sig)
}

// Kill sends SIGKILL and returns once the program is gone. It is harmless after an exit.
func (p *Process) Kill() {
	_ = p.Signal(os.Kill) // fails only if the program has exited already
	<-p.done
}

// Terminate sends SIGTERM and returns what Wait does. A program that is still running
// after 30 seconds is killed, which is an error.
func (p *Process) Terminate() error { return p.stop(syscall.SIGTERM) }

func (p *Process) stop(sig os.Signal) error {
	if err := p.Signal(sig); err != nil {
		p.Kill() // it has exited, or this system has no such signal
	}
	select {
	case <-p.done:
		return p.Wait()
	case <-time.After(stopTimeout):
		p.Kill()
		return p.explain(fmt.Errorf("still running %s after signal %q", stopTimeout, sig))
	}
}

// Await polls ready until it returns nil. It gives up when the program exits or ctx ends.
func (p *Process) Await(ctx context.Context, ready func(context.Context) error) error {
	for {
		err := ready(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-p.done:
			return p.explain(fmt.Errorf("ended before it was ready (%s)", p.cmd.ProcessState))
		case <-ctx.Done():
			return p.explain(fmt.Errorf("%w; not ready: %w", ctx.Err(), err))
		case <-time.After(25 * time.Millisecond):
		}
	}
}

// Output returns what the program has written so far, without earlier runs in the same file.
func (p *Process) Output() string {
	text, err := os.ReadFile(p.logPath)
	if err != nil {
		return fmt.Sprintf("(no output: %v)", err)
	}
	return string(text[min(p.logStart, int64(len(text))):])
}

// PeakRSS returns the most resident memory the program has held, in bytes; 0 except on Linux.
// If the program exits by itself, its last 200 ms go unseen.
func (p *Process) PeakRSS() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.running() {
		p.peakRSS = max(p.peakRSS, residentHighWater(p.cmd.Process.Pid))
	}
	return p.peakRSS
}

// CPUTime returns the user and system time of the program and its children.
// Except on Linux it is 0 until the program exits.
func (p *Process) CPUTime() time.Duration {
	if p.running() {
		return familyCPUTime(p.cmd.Process.Pid)
	}
	return p.cmd.ProcessState.UserTime() + p.cmd.ProcessState.SystemTime()
}

// watchMemory samples because the figure in the exit status is no use: a child inherits
// its parent's peak.
func (p *Process) watchMemory() {
	ticker := time.NewTicker(sampleInterval)
	defer ticker.Stop()
	for {
		select {
		case <-p.done:
			return
		case <-ticker.C:
			p.PeakRSS()
		}
	}
}

func (p *Process) running() bool {
	if p == nil {
		return false
	}
	select {
	case <-p.done:
		return false
	default:
		return true
	}
}

func (p *Process) explain(err error) error {
	lines := strings.Split(strings.TrimSpace(p.Output()), "\n")
	tail := lines[max(0, len(lines)-logTailLines):]
	return fmt.Errorf("%s: %w\n%s", filepath.Base(p.cmd.Path), err, strings.Join(tail, "\n"))
}
