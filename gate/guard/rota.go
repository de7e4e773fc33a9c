package guard

import (
	"sync"

	"github.com/toolgate/toolgate/internal/pause"
)

// rota wakes the watchers of the agents who have held calls, so that the others cost nothing.
type rota struct {
	mu    sync.Mutex
	turns map[string][]chan struct{}
}

// agentsWithHeldCalls takes one step of the index for each agent, however many calls each has.
const agentsWithHeldCalls = `WITH RECURSIVE holders (name) AS (
	SELECT MIN(agent) FROM calls WHERE held = 1
	UNION ALL
	SELECT (SELECT MIN(agent) FROM calls WHERE held = 1 AND agent > name) FROM holders WHERE name IS NOT NULL
) SELECT name FROM holders WHERE name IS NOT NULL`

// turnsOf returns a channel that gets a signal every watchEvery while the agent has a held call.
func (k *keeper) turnsOf(agent string) <-chan struct{} {
	k.rota.mu.Lock()
	defer k.rota.mu.Unlock()
	if k.rota.turns == nil {
		k.rota.turns = map[string][]chan struct{}{}
		k.chores.Go(k.giveTurns)
	}
	turns := make(chan struct{}, 1)
	k.rota.turns[agent] = append(k.rota.turns[agent], turns)
	return turns
}

func (k *keeper) giveTurns() {
	var agent string
	for pause.For(k.life, watchEvery) {
		_ = k.db.Read(k.life).Each(agentsWithHeldCalls, nil, func() bool { // a failure is tried again
			k.rota.mu.Lock()
			defer k.rota.mu.Unlock()
			for _, turns := range k.rota.turns[agent] {
				select {
				case turns <- struct{}{}:
				default: // it has yet to take its last
				}
			}
			return true
		}, &agent)
	}
}
