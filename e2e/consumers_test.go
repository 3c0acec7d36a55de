package e2e

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/millrace-db/millrace/internal/sandbox"
)

// consume runs a consumer of a feed in the repository's root, and returns what it prints.
func consume(t *testing.T, program string, args ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*patience)
	defer cancel()
	var complaints strings.Builder
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Stderr = "..", &complaints
	cmd.Env = append(os.Environ(), "PYTHONPATH=examples/python", "PYTHONDONTWRITEBYTECODE=1", "PYTHONUTF8=1")
	output, err := cmd.Output()
	if text := complaints.String(); err != nil {
		t.Fatalf("%s: %v\n%s", filepath.Base(program), err, text[max(len(text)-8000, 0):])
	}
	return string(output)
}

func installed(t *testing.T, component string) string {
	t.Helper()
	dir, err := sandbox.FindInstalled(component)
	must(t, err)
	return dir
}

func python(t *testing.T, args ...string) string {
	t.Helper()
	return consume(t, filepath.Join(installed(t, "python"), "bin", "python"), args...)
}

// java runs a source file with the jars of a component.
func java(t *testing.T, component string, args ...string) string {
	t.Helper()
	program, err := sandbox.FindJava()
	must(t, err)
	flags := []string{"-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Dfile.encoding=UTF-8", "-Dstdout.encoding=UTF-8"}
	return consume(t, program, append(append(flags, "-cp", filepath.Join(installed(t, component), "*")), args...)...)
}
