// Package logging makes the programs' logger.
package logging

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/term"
)

// zerolog has only a global setting for this, and its default of whole seconds hides the order of events.
func init() { zerolog.TimeFieldFormat = "2006-01-02T15:04:05.000Z07:00" }

// New returns a logger that is safe for concurrent use and writes each line in
// one call: readable text for a terminal, JSON otherwise. An empty level means info.
func New(w io.Writer, terminal bool, level string) (zerolog.Logger, error) {
	threshold, known := map[string]zerolog.Level{
		"":      zerolog.InfoLevel,
		"debug": zerolog.DebugLevel,
		"info":  zerolog.InfoLevel,
		"warn":  zerolog.WarnLevel,
		"error": zerolog.ErrorLevel,
	}[strings.ToLower(level)]
	if !known {
		return zerolog.Nop(), fmt.Errorf("unknown log level %q: use debug, info, warn or error", level)
	}
	w = zerolog.SyncWriter(w)
	if terminal {
		w = zerolog.ConsoleWriter{Out: w, TimeFormat: time.TimeOnly}
	}
	return zerolog.New(w).Level(threshold).With().Timestamp().Logger(), nil
}

// IsTerminal reports whether f is a terminal.
func IsTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }
