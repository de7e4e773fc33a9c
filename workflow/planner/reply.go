package planner

import (
	"slices"
	"strings"

	"github.com/toolgate/toolgate/internal/datafile"
	"github.com/toolgate/toolgate/internal/rawjson"
)

// extract finds what a model meant among its words: the whole reply, a fenced block, or
// JSON amid prose. Of several plans it takes the last, since a model revises as it goes.
// If none reads, it returns the likeliest text, for the checker to explain.
func extract(reply string) (string, rawjson.Value) {
	if thought, answer, found := strings.Cut(reply, "</think>"); found && strings.HasPrefix(strings.TrimSpace(thought), "<think>") {
		reply = answer
	}
	candidates := fencedBlocks(reply)
	slices.Reverse(candidates)
	if len(candidates) == 0 {
		candidates = append(candidates, reply)
		if start, end := strings.Index(reply, "{"), strings.LastIndex(reply, "}"); 0 <= start && start < end {
			candidates = append(candidates, reply[start:end+1])
		}
	}
	for _, key := range []string{"steps", "search", "cannot"} {
		for _, text := range candidates {
			value, err := datafile.Parse("", text, datafile.Limits{Size: 4 << 20, Depth: 100})
			broken := err != nil && len(candidates) > 1 && text != reply && strings.Contains(text, "steps")
			if value.Get(key).Exists() || broken && strings.Contains(reply, "```") {
				return text, value
			}
		}
	}
	return candidates[0], rawjson.Value{}
}

func fencedBlocks(reply string) (blocks []string) {
	var block strings.Builder
	inside, indent := false, 0
	for line := range strings.Lines(reply) {
		bare := strings.TrimLeft(line, " ")
		switch depth := len(line) - len(bare); {
		case !inside && strings.HasPrefix(bare, "```") && depth < 4:
			inside, indent = true, depth
		case inside && strings.TrimSpace(bare) == "```" && depth <= indent:
			inside, blocks = false, append(blocks, block.String())
			block.Reset()
		case inside:
			block.WriteString(line)
		}
	}
	if inside {
		blocks = append(blocks, block.String())
	}
	return blocks
}
