package caller

import "context"

type (
	agentKey  struct{}
	threadKey struct{}
)

// WithAgent says whose calls are made with the returned context, for the log.
func WithAgent(ctx context.Context, agent string) context.Context {
	return context.WithValue(ctx, agentKey{}, agent)
}

// WithThread says on which thread the call that is sent with the returned context was held.
func WithThread(ctx context.Context, thread string) context.Context {
	return context.WithValue(ctx, threadKey{}, thread)
}

// Names returns the agent and the thread, either of which may be empty.
func Names(ctx context.Context) (agent, thread string) {
	agent, _ = ctx.Value(agentKey{}).(string)
	thread, _ = ctx.Value(threadKey{}).(string)
	return agent, thread
}
