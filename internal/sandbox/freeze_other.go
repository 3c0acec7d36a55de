//go:build !unix

package sandbox

import "errors"

// Freeze needs a signal that this system lacks.
func (*Process) Freeze() error { return errors.ErrUnsupported }

// Thaw needs a signal that this system lacks.
func (*Process) Thaw() error { return errors.ErrUnsupported }
