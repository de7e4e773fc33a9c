package adktools

import (
	"cmp"
	"context"
	"errors"

	"github.com/toolgate/toolgate/stackone"
)

// NewStackOne loads StackOne's tools as a toolset, whose name is "stackone_plugin" unless
// set. It is an error if they cannot be loaded, or if there are none. Close it when done.
func NewStackOne(ctx context.Context, source stackone.Options, options Options) (*Toolset, error) {
	client, err := stackone.New(source)
	if err != nil {
		return nil, err
	}
	tools, err := client.Load(ctx)
	if err != nil {
		return nil, errors.Join(err, client.Close())
	}
	options.Name = cmp.Or(options.Name, "stackone_plugin")
	toolset, err := New(tools, options)
	if err != nil {
		return nil, errors.Join(err, client.Close())
	}
	toolset.close = client.Close
	return toolset, nil
}
