package caller

import (
	"context"
	"encoding/json"
)

// Spelling turns arguments, as a caller was told to write them for a tool, into the tool's own.
type Spelling func(tool string, arguments json.RawMessage) json.RawMessage

type spellingKey struct{}

// WithSpelling is for a face that shows other schemas than the tools have. It lets resume_call
// read a revision, whose tool the face cannot know.
func WithSpelling(ctx context.Context, spelling Spelling) context.Context {
	return context.WithValue(ctx, spellingKey{}, spelling)
}

// Respell applies the context's Spelling, if it has one.
func Respell(ctx context.Context, tool string, arguments json.RawMessage) json.RawMessage {
	if spelling, ok := ctx.Value(spellingKey{}).(Spelling); ok {
		return spelling(tool, arguments)
	}
	return arguments
}
