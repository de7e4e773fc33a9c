//go:build unix

package gatetest

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolgate/toolgate/gate"
	"github.com/toolgate/toolgate/internal/store/storetest"
)

// ledger is what a gate has acknowledged.
type ledger struct {
	sync.Mutex
	records []string              // each as "task kind status"
	spent   map[string]gate.Token // by task
	unspent map[string]gate.Token
}

func (l *ledger) note(task, record string) {
	l.Lock()
	defer l.Unlock()
	l.records = append(l.records, task+" "+record)
}

// work takes one task as far as the gate answers.
func (l *ledger) work(ctx context.Context, g served, task string, spend bool) error {
	var held *gate.Decision
	for _, amount := range []int{5, 640} {
		var err error
		if held, err = g.agent.RequestDecision(ctx, task, refund(amount)); err != nil {
			return err
		}
		l.note(task, "request "+string(held.Status))
	}
	if _, err := g.reviewer.Decide(ctx, held.ThreadID, gate.Review{Status: gate.Approved, Revision: 1}); err != nil {
		return err
	}
	l.note(task, "review approved")
	approved, err := g.agent.GetDecision(ctx, gate.Query{ThreadID: held.ThreadID})
	if err != nil {
		return err
	}
	tokens := l.unspent
	if spend {
		if _, err := g.agent.ValidateApprovalToken(ctx, task, approved.ApprovalToken); err != nil {
			return err
		}
		l.note(task, "spend approved")
		tokens = l.spent
	}
	l.Lock()
	defer l.Unlock()
	tokens[task] = approved.ApprovalToken
	return nil
}

// audit checks the ledger against a gate that has started anew.
func (l *ledger) audit(s *shell) {
	g := s.serve("")
	counts := map[string]int{}
	for line := range strings.Lines(s.run(0, "toolgate gate audit export")) {
		var entry struct{ Record gate.Record }
		require.NoError(s, json.Unmarshal([]byte(line), &entry))
		counts[fmt.Sprint(entry.Record.TaskID, " ", entry.Record.Kind, " ", entry.Record.Status)]++
	}
	for _, record := range l.records {
		require.Equal(s, 1, counts[record], record)
	}
	for task, token := range l.spent {
		require.Equal(s, gate.Used, must(g.agent.ValidateApprovalToken(s.Context(), task, token)).Reason, task)
	}
	for task, token := range l.unspent {
		require.True(s, must(g.agent.ValidateApprovalToken(s.Context(), task, token)).Valid, task)
	}
	s.run(0, "toolgate gate audit verify")
	s.Logf("%d acknowledged, with %d tokens spent and %d not", len(l.records), len(l.spent), len(l.unspent))
	require.NotEmpty(s, l.spent)
}

func newLedger() *ledger {
	return &ledger{spent: map[string]gate.Token{}, unspent: map[string]gate.Token{}}
}

func TestKillingLosesNothingAcknowledged(t *testing.T) {
	t.Parallel()
	storetest.Each(t, func(t *testing.T, location string) {
		t.Parallel()
		s, l, random := newShell(t, location), newLedger(), rand.New(rand.NewPCG(8, 20))
		for round := range 20 {
			g, busy := s.serve(""), make(chan struct{})
			ctx, stop := context.WithCancel(t.Context())
			started := sync.OnceFunc(func() { close(busy) })
			var workers sync.WaitGroup
			for worker := range 12 {
				workers.Go(func() {
					defer started()
					for n := 0; n < 1000 && l.work(ctx, g, fmt.Sprint(round, "-", worker, "-", n), n%4 != 1) == nil; n++ {
						if n > 0 {
							started()
						}
					}
				})
			}
			<-busy
			time.Sleep(time.Duration(random.IntN(100)) * time.Millisecond)
			require.NoError(t, g.Process.Kill())
			_ = g.Wait()
			stop()
			workers.Wait()
		}
		l.audit(s)
	})
}

func TestAFullDiskNeverAllows(t *testing.T) {
	t.Parallel()
	s, l := newShell(t, storetest.SQLite(t)), newLedger()
	g := s.serve("ulimit -f 2000; ")            // no file may grow past about a megabyte
	for n, refused := 0, 0; refused < 30; n++ { // a failure can free some room, in which a few more fit
		require.Less(t, n, 10_000, "the disk never filled")
		if err := l.work(t.Context(), g, fmt.Sprint(n), true); err != nil {
			var refusal *gate.Error
			require.ErrorAs(t, err, &refusal)
			assert.Equal(t, http.StatusServiceUnavailable, refusal.Status)
			refused++
		}
	}
	require.NoError(t, g.Process.Kill())
	l.audit(s)
}
