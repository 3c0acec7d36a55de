// Package progress shows how far each table's load has come.
package progress

import (
	"io"
	"os"
	"slices"
	"sync"

	"github.com/vbauerster/cupwriter"

	"github.com/millrace-db/millrace/internal/logging"
)

// Console shares one output between log lines and bars. On a terminal, the bars
// stay at the bottom while lines scroll above them. It is safe for concurrent use.
//
// It uses mpb's screen writer without mpb's container, which holds lines back
// until the next frame and so would lose a program's last words.
type Console struct {
	out    io.Writer
	screen *cupwriter.Writer // nil unless out is a terminal
	size   func() (width, height int, err error)

	mu   sync.Mutex
	bars []*Bar // unfinished, oldest first
}

// NewConsole wraps f. While there are bars, everything bound for that terminal must go through the Console.
func NewConsole(f *os.File) *Console {
	console := &Console{out: f}
	if logging.IsTerminal(f) {
		console.screen = cupwriter.New(f, true)
		console.size = console.screen.GetTermSize
	}
	return console
}

// IsTerminal reports whether the output is a terminal.
func (c *Console) IsTerminal() bool { return c.screen != nil }

// Write prints whole lines at once, above any bars.
func (c *Console) Write(lines []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.IsTerminal() {
		return c.out.Write(lines)
	}
	if err := c.draw(string(lines)); err != nil {
		return 0, err
	}
	return len(lines), nil
}

// draw replaces the bars on the screen with above, followed by the bars as they are now.
func (c *Console) draw(above string) error {
	c.screen.WriteString(above)
	width, height := c.dimensions()
	rows := footer(c.bars, width, height)
	for _, row := range rows {
		c.screen.WriteString(row + "\n")
	}
	return c.screen.Flush(len(rows))
}

func (c *Console) dimensions() (width, height int) {
	width, height, err := c.size()
	if err != nil || width == 0 { // A container's terminal starts without a size.
		return 80, 24
	}
	return width, height
}

func (c *Console) add(bar *Bar) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.bars = append(c.bars, bar)
}

// remove takes a bar away, if it is still there. A complete one leaves its line behind.
func (c *Console) remove(bar *Bar, complete bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	i := slices.Index(c.bars, bar)
	if i < 0 {
		return
	}
	c.bars = slices.Delete(c.bars, i, i+1)
	if !c.IsTerminal() {
		return
	}
	above := ""
	if complete {
		width, _ := c.dimensions()
		above = row(bar, 100, width) + "\n"
	}
	_ = c.draw(above) // A load does not fail for want of a screen.
}

func (c *Console) refresh() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.bars) > 0 {
		_ = c.draw("") // As in remove.
	}
}

// unfinished returns the bars of one owner.
func (c *Console) unfinished(owner *Bars) []*Bar {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(c.bars), func(bar *Bar) bool { return bar.owner != owner })
}
