package e2e

import (
	"strings"
	"testing"
	"time"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	// Asking often starts a process, and takes the cores from what is waited for.
	for began := time.Now(); !done(); time.Sleep(min(50*time.Millisecond+time.Since(began)/8, 500*time.Millisecond)) {
		if time.Since(began) > patience {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func requireMentions(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Fatalf("%q is missing from:\n%s", phrase, text)
		}
	}
}
