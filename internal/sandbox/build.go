package sandbox

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
)

// BuildPrograms compiles everything under cmd/ into dir.
// The working directory must be inside the Millrace module.
func BuildPrograms(ctx context.Context, dir string) error {
	return run(exec.CommandContext(ctx, "go", "build", "-o", dir+string(filepath.Separator), "github.com/millrace-db/millrace/cmd/..."))
}

// run runs a short command to its end, and puts its output in the error if it fails.
func run(cmd *exec.Cmd) error {
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", filepath.Base(cmd.Path), err, output)
	}
	return nil
}
