//go:build !unix

package broker

import (
	"errors"
	"os"
)

var errUnsupported = errors.New("it needs a Unix system: add a kafka block to the configuration")

func lock(string, bool) (*os.File, error) { return nil, errUnsupported }

func checkPrivate(string) error { return errUnsupported }
