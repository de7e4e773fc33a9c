package dialect

import "context"

// Model is a language model, as far as a planner needs one. Each adapter has one.
type Model interface {
	// Reply returns the text of the model's next turn. A reply that the provider cut
	// short or withheld is an error. It may be called concurrently.
	Reply(ctx context.Context, conversation Conversation) (string, error)
}

// Conversation is what a model has been told and has said so far.
type Conversation struct {
	System string

	// Turns alternate, beginning and ending with the user's.
	Turns []string
}
