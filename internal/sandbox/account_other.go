//go:build !unix

package sandbox

import "os/exec"

// Without a root user there is no account to switch from.

func dropRoot(*exec.Cmd) {}

func handOver(string) error { return nil }
