package main

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
)

// outcome is what an agent was last told of a write.
type outcome string

const (
	done    outcome = "done"
	notDone outcome = "not done"
	inDoubt outcome = "unknown"
)

// ledger is what the agents and reviewers saw.
type ledger struct {
	calls, held, retried, reviews, runs atomic.Int64

	mu     sync.Mutex
	told   map[string]outcome
	faults []error
}

func (l *ledger) note(fault error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if fault != nil && len(l.faults) < 20 {
		l.faults = append(l.faults, fault)
	}
}

func (l *ledger) tell(ref string, told outcome) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.told[ref] = told
}

// reconcile holds what the agents were told to what the bank did.
func (l *ledger) reconcile(b *bank) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	totals := map[outcome]int{}
	for ref, told := range l.told {
		totals[told]++
		if n := b.effects[ref]; n > 1 || told == done && n == 0 || told == notDone && n > 0 {
			l.note(fmt.Errorf("%s was reported as %s, and took effect %d times", ref, told, n))
		}
	}
	for ref := range b.effects {
		if l.told[ref] == "" {
			l.note(fmt.Errorf("%q took effect, and nobody was told", ref))
		}
	}
	for _, ref := range b.crossed {
		l.note(fmt.Errorf("%s was sent with another account's key", ref))
	}
	fmt.Printf("%d calls; writes: %v; %d held, %d reviews, %d asked again after a timeout, %d runs succeeded\n",
		l.calls.Load(), totals, l.held.Load(), l.reviews.Load(), l.retried.Load(), l.runs.Load())
	if totals[done] == 0 || l.reviews.Load() == 0 || l.runs.Load() == 0 {
		l.note(errors.New("the load did no work"))
	}
	return errors.Join(l.faults...)
}
