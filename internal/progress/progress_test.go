package progress

import (
	"bytes"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mattn/go-runewidth"
	"github.com/rs/zerolog"
	"github.com/vbauerster/cupwriter"
)

// terminal keeps the lines that would be left after obeying "cursor up and erase".
type terminal struct{ lines []string }

var erase = regexp.MustCompile(`^\x1b\[(\d+)A\x1b\[J`)

func (s *terminal) Write(p []byte) (int, error) {
	text := string(p)
	if match := erase.FindStringSubmatch(text); match != nil {
		up, _ := strconv.Atoi(match[1])
		s.lines, text = s.lines[:len(s.lines)-up], text[len(match[0]):]
	}
	for line := range strings.Lines(text) {
		s.lines = append(s.lines, strings.TrimSuffix(line, "\n"))
	}
	return len(p), nil
}

func onTerminal() (*Console, *terminal) {
	screen := &terminal{}
	size := func() (int, int, error) { return 80, 24, nil }
	return &Console{out: screen, screen: cupwriter.New(screen, true), size: size}, screen
}

func TestLogLinesAndBarsDoNotGarbleEachOther(t *testing.T) {
	console, screen := onTerminal()
	groups := []*Bars{NewBars(console, zerolog.Nop()), NewBars(console, zerolog.Nop())}
	groups[0].Table("never finished", 1)
	var workers sync.WaitGroup
	for i := range 1000 {
		bar := groups[i%2].Table(fmt.Sprint("table", i), 10)
		workers.Go(func() {
			bar.Add(3, 42)
			fmt.Fprintln(console, "a log line")
			bar.Done()
			bar.Done()
			bar.Abort()
		})
	}
	workers.Wait()
	groups[0].Close()
	groups[1].Close()

	finished := regexp.MustCompile(`^table\d+ +\[=+\] 100% +42 rows$`)
	logs, tables := 0, 0
	for _, line := range screen.lines {
		switch {
		case line == "a log line":
			logs++
		case finished.MatchString(line):
			tables++
		default:
			t.Fatalf("left on the screen: %q", line)
		}
	}
	if logs != 1000 || tables != 1000 {
		t.Errorf("%d log lines and %d tables", logs, tables)
	}
}

func TestBarsMoveAndShowTheBusyTablesFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		console, screen := onTerminal()
		bars := NewBars(console, zerolog.Nop())
		defer bars.Close()
		for range 999 {
			bars.Table("waiting", 0)
		}
		bars.Table("busy\x1b[2J\n", 10).Add(5, 7)
		time.Sleep(drawEvery)
		synctest.Wait()
		first, last := screen.lines[0], screen.lines[len(screen.lines)-1]
		if !regexp.MustCompile(`^busy\\x1b\[2J\\n +\[=+>-+\]  50% +7 rows$`).MatchString(first) || last != "and 988 more" {
			t.Errorf("got %q", screen.lines)
		}
	})
}

func TestTheFooterFitsAnyScreen(t *testing.T) {
	var bars []*Bar
	for range 30 {
		bar := &Bar{name: strings.Repeat("表", 40), total: 1}
		bar.Add(5, 1<<60)
		bars = append(bars, bar)
	}
	for size := 2; size < 130; size++ {
		rows := footer(bars, size, size)
		if len(rows) >= size {
			t.Errorf("%d rows on a screen of %d", len(rows), size)
		}
		for _, row := range rows {
			if runewidth.StringWidth(row) >= size || strings.Contains(row, "100%") {
				t.Fatalf("on a screen of %d: %q", size, row)
			}
		}
	}
}

func TestLogLinesOffATerminal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out bytes.Buffer
		console := &Console{out: &out}
		bars := NewBars(console, zerolog.New(console))
		bars.Table("finished", 4).Done()
		bars.Table("busy", 4).Add(1, 9)
		bars.Table("queued", 4)
		time.Sleep(2*logEvery + time.Second)
		bars.Close()
		want := `{"level":"info","table":"busy","percent":25,"rows":9,"message":"copying"}
{"level":"info","tables":1,"next":"queued","message":"waiting to be copied"}
`
		if out.String() != want+want {
			t.Errorf("got %s", &out)
		}
	})
}
