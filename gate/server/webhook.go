package server

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/toolgate/toolgate/gate"
	"github.com/toolgate/toolgate/internal/httpsend"
	"github.com/toolgate/toolgate/internal/store"
)

const (
	deliveryTimeout = 10 * time.Second
	deliveryLease   = 3 * deliveryTimeout // after which another replica may take over
	deliveryPeriod  = 24 * time.Hour
	longestRetry    = time.Hour
)

// Webhook is where an agent is told that a thread has been answered or has expired.
// A receiver reads it with [gate.ReadNotice].
type Webhook struct {
	URL    string
	Secret string // whsec_ and then base64, as Standard Webhooks has it
}

type webhook struct {
	url    string
	signer *webhooks.Webhook
	busy   atomic.Bool // each agent has one courier, so a slow receiver delays no other
}

func (w *Webhook) compile() (*webhook, error) {
	origin := httpsend.Origin(w.URL)
	if httpsend.CheckBaseURL(origin) != nil {
		return nil, errors.New("its URL must begin with http:// or https://")
	}
	signer, err := webhooks.NewWebhook(w.Secret)
	if err != nil {
		return nil, errors.New("its secret must be whsec_ and then base64; 'toolgate key webhook' makes one")
	}
	return &webhook{url: w.URL, signer: signer}, nil
}

// enqueueNotice commits with the change that it tells of, so neither is kept without the other.
func (s *Server) enqueueNotice(tx *store.Tx, t *thread) {
	if !t.HasWebhook {
		return
	}
	notice := gate.Notice{
		ThreadID: t.ThreadID, TaskID: t.TaskID, Decision: t.Status, Revision: t.Revision,
		Message: s.masker.Scrub(t.Message), WorkflowName: t.Labels.WorkflowName, TaskLabel: t.Labels.TaskLabel,
	}
	s.enqueue(tx, t.Agent, notice)
}

func (s *Server) enqueue(tx *store.Tx, to string, body any) {
	now := s.now()
	tx.Exec(`INSERT INTO outbox VALUES ($1, $2, $3, 0, $4, $5)`,
		"msg_"+rand.Text(), to, store.JSON(body), now.UnixMilli(), now.Add(deliveryPeriod).UnixMilli())
}

func (s *Server) startDeliveries(ctx context.Context) error {
	names, err := store.Column[string](s.db.Read(ctx), `SELECT DISTINCT agent FROM outbox WHERE due_at <= $1`, s.now().UnixMilli())
	for _, name := range names {
		if agent := s.agents[name]; agent != nil && agent.webhook != nil && agent.webhook.busy.CompareAndSwap(false, true) {
			s.running.Go(func() {
				defer agent.webhook.busy.Store(false)
				for s.deliverSome(ctx, agent) {
				}
			})
		}
	}
	return err
}

type delivery struct {
	id        string
	body      []byte
	attempts  int
	expiresAt int64
}

// deliverSome reports whether there were any.
func (s *Server) deliverSome(ctx context.Context, agent *caller) bool {
	var claimed []delivery
	if s.db.Write(ctx, func(tx *store.Tx) error {
		var d delivery
		now := s.now()
		err := tx.Each(`SELECT id, body, attempts, expires_at FROM outbox WHERE agent = $1 AND due_at <= $2 ORDER BY due_at LIMIT 8`,
			store.Args{agent.Name, now.UnixMilli()}, func() bool {
				claimed = append(claimed, d)
				return true
			}, &d.id, &d.body, &d.attempts, &d.expiresAt)
		for _, d := range claimed {
			tx.Exec(`UPDATE outbox SET attempts = attempts + 1, due_at = $2 WHERE id = $1`, d.id, now.Add(deliveryLease).UnixMilli())
		}
		return err
	}) != nil {
		return false
	}
	var sending sync.WaitGroup
	for _, d := range claimed {
		sending.Go(func() { s.deliver(ctx, agent, d) })
	}
	sending.Wait()
	return len(claimed) > 0
}

func (s *Server) deliver(ctx context.Context, agent *caller, d delivery) {
	err := agent.webhook.post(ctx, d)
	again := s.now().Add(min(time.Second<<min(d.attempts, 20), longestRetry)).UnixMilli()
	abandoned := again > d.expiresAt
	if err != nil && ctx.Err() == nil {
		message := "a webhook failed, and will be tried again"
		if abandoned {
			message = "a webhook failed for the last time"
		}
		s.options.Logger.Warn(message, "agent", agent.Name, "reason", err.Error())
	}
	// If this is lost, the lease runs out and the notice goes again under the same id.
	_ = s.db.Write(context.WithoutCancel(ctx), func(tx *store.Tx) error {
		if err == nil || abandoned {
			tx.Exec(`DELETE FROM outbox WHERE id = $1`, d.id)
		} else {
			tx.Exec(`UPDATE outbox SET due_at = $2 WHERE id = $1`, d.id, again)
		}
		return nil
	})
}

func (w *webhook) post(ctx context.Context, d delivery) error {
	ctx, cancel := context.WithTimeout(ctx, deliveryTimeout)
	defer cancel()
	header := http.Header{"Content-Type": {"application/json"}}
	if w.signer != nil {
		now := time.Now() // each attempt is signed afresh, for the receiver's clock
		signature, err := w.signer.Sign(d.id, now, d.body)
		if err != nil {
			return err
		}
		header.Set(webhooks.HeaderWebhookID, d.id)
		header.Set(webhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
		header.Set(webhooks.HeaderWebhookSignature, signature)
	}
	response, err := httpsend.Do(ctx, httpsend.Client(nil), httpsend.Request{Method: http.MethodPost, URL: w.url, Header: header, Body: d.body, Write: true})
	if err != nil {
		return err
	}
	_ = response.Body.Close() // only the status counts
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("the receiver answered %d", response.StatusCode)
	}
	return nil
}
