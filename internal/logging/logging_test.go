package logging

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"strings"
	"testing"
)

func output(t *testing.T, terminal bool, level string) []byte {
	t.Helper()
	var out bytes.Buffer
	log, err := New(&out, terminal, level)
	if err != nil {
		t.Fatal(err)
	}
	log.Debug().Msg("detail")
	log.Info().Str("table", "orders").Msg("loaded")
	return out.Bytes()
}

func TestJSONOffATerminal(t *testing.T) {
	var line map[string]string
	if err := json.Unmarshal(output(t, false, ""), &line); err != nil {
		t.Fatal(err)
	}
	if line["message"] != "loaded" || line["table"] != "orders" || line["level"] != "info" || line["time"] == "" {
		t.Errorf("got %v", line)
	}
}

func TestTextOnATerminal(t *testing.T) {
	t.Setenv("NO_COLOR", "1")
	text := string(output(t, true, "DEBUG"))
	if !strings.Contains(text, "DBG detail\n") || !strings.HasSuffix(text, "INF loaded table=orders\n") {
		t.Errorf("got %q", text)
	}
}

func TestUnknownLevel(t *testing.T) {
	if _, err := New(io.Discard, false, "loud"); err == nil || !strings.Contains(err.Error(), "debug, info") {
		t.Errorf("got %v", err)
	}
}

func TestTheNullDeviceIsNoTerminal(t *testing.T) {
	null, err := os.Open(os.DevNull)
	if err != nil {
		t.Fatal(err)
	}
	defer null.Close()
	if IsTerminal(null) {
		t.Error("taken for a terminal")
	}
}
