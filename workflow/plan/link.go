package plan

import (
	"errors"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/rawjson"
)

type follower struct {
	tool *toolgate.Tool
	from string
}

func nextLink(header string) string { return header }

func (f follower) follow(string) (none rawjson.Value, err error) {
	return none, errors.New("pages.next: links cannot be followed yet")
}
