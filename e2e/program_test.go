package e2e

import (
	"encoding/json"
	"errors"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/millrace-db/millrace/internal/sandbox"
)

// program is one run of a command line, such as "snapshot --once".
type program struct {
	*sandbox.Process
	t       *testing.T
	command string
}

// launch starts a command that the caller looks after.
func (p *pipeline) launch(command string) *program {
	p.t.Helper()
	words := append(strings.Fields(command), p.configFlags()...)
	return p.launchCommand(command, exec.Command(filepath.Join(programsDir, words[0]), words[1:]...))
}

func (p *pipeline) launchCommand(command string, cmd *exec.Cmd) *program {
	p.t.Helper()
	process, err := sandbox.StartCommand(filepath.Join(p.dir, uniqueName(filepath.Base(cmd.Path))+".log"), cmd)
	must(p.t, err)
	launched := &program{process, p.t, command}
	p.started = append(p.started, launched)
	return launched
}

// run runs a command that must succeed, and returns its output.
func (p *pipeline) run(command string) string {
	p.t.Helper()
	return p.launch(command).requireExit(0)
}

// start starts commands that must keep running until the test stops them, or expects them to stop.
func (p *pipeline) start(commands ...string) {
	p.t.Helper()
	for _, command := range commands {
		p.running[command] = p.launch(command)
	}
}

func (p *pipeline) startAll() {
	p.t.Helper()
	p.start(p.commands...)
}

func (p *pipeline) release(command string) *program {
	program := p.running[command]
	delete(p.running, command)
	return program
}

// stop sends SIGTERM, after which each program must exit with 0.
func (p *pipeline) stop(commands ...string) {
	p.t.Helper()
	for _, command := range commands {
		must(p.t, p.release(command).Terminate())
	}
}

func (p *pipeline) stopAll() {
	p.t.Helper()
	for command := range p.running {
		p.stop(command)
	}
}

func (p *pipeline) kill(command string) {
	p.t.Helper()
	program := p.release(command)
	program.requireAlive()
	program.Kill()
}

// requireStop waits for a program to fail with an error that has every phrase.
func (p *pipeline) requireStop(command string, phrases ...string) {
	p.t.Helper()
	var causes []string
	for line := range strings.Lines(p.release(command).requireExit(1)) {
		var entry struct{ Level, Error string }
		must(p.t, json.Unmarshal([]byte(line), &entry))
		if entry.Level == "error" {
			causes = append(causes, entry.Error)
		}
	}
	requireMentions(p.t, strings.Join(causes, "\n"), phrases...)
}

func (p *program) exited() bool {
	select {
	case <-p.Done():
		return true
	default:
		return false
	}
}

func (p *program) requireAlive() {
	p.t.Helper()
	if p.exited() {
		p.t.Fatalf("%s has exited: %v", p.command, p.Wait())
	}
}

// requireExit waits for the program to end, and returns its output.
func (p *program) requireExit(want int) string {
	p.t.Helper()
	eventually(p.t, p.command+" exits", p.exited)
	code := 0
	if exit, failed := errors.AsType[*exec.ExitError](p.Wait()); failed {
		code = exit.ExitCode()
	}
	if code != want {
		p.t.Fatalf("%s exited with %d, want %d:\n%s", p.command, code, want, p.Output())
	}
	return p.Output()
}

func (p *program) awaitOutput(phrase string) {
	p.t.Helper()
	eventually(p.t, p.command+" prints "+phrase, func() bool {
		p.requireAlive()
		return strings.Contains(p.Output(), phrase)
	})
}
