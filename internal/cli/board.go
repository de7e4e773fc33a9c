package cli

import (
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/term"

	"github.com/toolgate/toolgate/internal/words"
	"github.com/toolgate/toolgate/workflow/runs"
)

// board redraws a run's steps in place on a terminal, and writes nothing anywhere else.
type board struct {
	terminal *os.File
	shown    string
}

func newBoard(out io.Writer) *board {
	if file, ok := out.(*os.File); ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" {
		return &board{terminal: file}
	}
	return &board{}
}

func (b *board) draw(run *runs.Run) {
	if b.terminal == nil {
		return
	}
	width, height, _ := term.GetSize(int(b.terminal.Fd())) // a terminal with no size gets the usual one
	if width == 0 || height == 0 {
		width, height = 80, 24
	}
	var table strings.Builder
	_ = printSteps(&table, run) // a builder cannot fail
	var lines []string
	for line := range strings.Lines(table.String()) { // a line that wrapped or scrolled away could not be redrawn
		if len(lines) < height-1 {
			lines = append(lines, words.Clip(strings.TrimRight(line, " \n"), max(width-4, 8))+"\n")
		}
	}
	b.show(strings.Join(lines, ""))
}

func (b *board) clear() { b.show("") }

func (b *board) show(text string) {
	if text == b.shown {
		return
	}
	erase := ""
	if lines := strings.Count(b.shown, "\n"); lines > 0 {
		erase = fmt.Sprintf("\x1b[%dF\x1b[J", lines)
	}
	b.shown = text
	_, _ = b.terminal.WriteString(erase + text) // progress that cannot be drawn harms nothing
}
