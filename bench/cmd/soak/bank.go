package main

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"time"
)

// bank is an API that fails a fifth of the time, before or after it has acted.
type bank struct {
	mu      sync.Mutex
	effects map[string]int // by the payment's ref
	keys    map[string]bool
	crossed []string // refs that came with another account's key
}

func newBank() *bank { return &bank{effects: map[string]int{}, keys: map[string]bool{}} }

func (b *bank) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// Every reply has a secret field, and repeats the credential.
	reply := func(status int) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		fmt.Fprintf(w, `{"done":%t,"client_secret":%q,"you_are":%q}`, status == http.StatusOK, planted+"reply", r.Header.Get("Authorization"))
	}
	luck := rand.IntN(100)
	if refusal := []int{http.StatusServiceUnavailable, http.StatusTooManyRequests, http.StatusUnprocessableEntity}; luck < 12 {
		reply(refusal[luck%len(refusal)])
		return
	}
	if r.Method == http.MethodPost {
		b.act(r)
	}
	switch {
	case luck < 15:
		reply(http.StatusInternalServerError)
	case luck < 18:
		panic(http.ErrAbortHandler)
	case luck < 19:
		<-r.Context().Done()
	case luck < 20: // just as the client gives up
		time.Sleep(hastyClient - rand.N(10*time.Millisecond))
		fallthrough
	default:
		reply(http.StatusOK)
	}
}

func (b *bank) act(r *http.Request) {
	var payment struct{ Ref string }
	_ = json.NewDecoder(r.Body).Decode(&payment) // an empty ref fails the audit
	b.mu.Lock()
	defer b.mu.Unlock()
	if account, _, _ := strings.Cut(payment.Ref, "-"); r.Header.Get("Authorization") != "Bearer "+planted+strings.ToUpper(account) {
		b.crossed = append(b.crossed, payment.Ref)
	}
	if key := r.Header.Get("Idempotency-Key"); key == "" || !b.keys[key] {
		b.effects[payment.Ref]++
		b.keys[key] = true
	}
}
