package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const (
	pace        = 50 * time.Millisecond
	hastyClient = 5 * time.Second // the shortest default timeout that we know in an MCP client
)

// agent is an MCP client for one customer's account.
type agent struct {
	account string
	session *mcp.ClientSession
	book    *ledger
}

func (a *agent) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+planted+"SUPPORT")
	r.Header.Set("Toolgate-Account", a.account)
	return http.DefaultTransport.RoundTrip(r)
}

func work(ctx context.Context, origin string, number int, until time.Time, book *ledger) {
	a := &agent{account: []string{"eu", "us"}[number%2], book: book}
	for serial := 0; time.Now().Before(until); {
		var err error
		transport := &mcp.StreamableClientTransport{Endpoint: origin + "/mcp", HTTPClient: &http.Client{Transport: a}}
		if a.session, err = mcp.NewClient(&mcp.Implementation{Name: "soak"}, nil).Connect(ctx, transport, nil); err != nil {
			book.note(err)
			return
		}
		for last := serial + 200; serial < last && time.Now().Before(until); serial++ {
			book.note(a.act(ctx, fmt.Sprintf("%s-%d-%d", a.account, number, serial)))
			time.Sleep(pace)
		}
		book.note(a.session.Close())
	}
}

func (a *agent) act(ctx context.Context, ref string) (err error) {
	switch luck := rand.IntN(100); {
	case luck < 10:
		_, err = a.call(ctx, "search_actions", `{"query":"make a payment for %s"}`, ref)
	case luck < 15:
		_, err = a.call(ctx, "execute_action", `{"action_id":"bank_pay","body":{"reff":%q}}`, ref)
	case luck < 18:
		err = a.payroll(ctx, ref)
	case luck < 65:
		_, err = a.call(ctx, "execute_action", `{"action_id":"bank_getCustomer","path":{"id":%q}}`, ref)
	default:
		err = a.write(ctx, []string{"bank_pay", "bank_transfer"}[luck%2], ref)
	}
	return err
}

// write gives up early and asks again, as clients do, and follows a held call to its end.
func (a *agent) write(ctx context.Context, action, ref string) error {
	request := fmt.Sprintf(`{"action_id":%q,"body":{"ref":%q,"amount":%d}}`, action, ref, rand.IntN(1000))
	hasty, cancel := context.WithTimeout(ctx, hastyClient)
	defer cancel()
	answer, err := a.call(hasty, "execute_action", "%s", request)
	if errors.Is(err, context.DeadlineExceeded) {
		a.book.retried.Add(1)
		answer, err = a.call(ctx, "execute_action", "%s", request)
	}
	if err == nil && answer.thread != "" {
		a.book.held.Add(1)
	}
	if answer, err = a.follow(ctx, answer, err); err != nil {
		return err
	}
	switch {
	case strings.Contains(answer.text, "unknown outcome"):
		a.book.tell(ref, inDoubt)
	case strings.Contains(answer.text, " was not sent: "), strings.Contains(answer.text, " failed: "):
		a.book.tell(ref, notDone)
	case strings.Contains(answer.text, `"done":true`):
		a.book.tell(ref, done)
	default:
		return fmt.Errorf("%s was answered %q", ref, answer.text)
	}
	return nil
}

// payroll runs a workflow of two transfers. Unless it succeeds, either may have been made.
func (a *agent) payroll(ctx context.Context, ref string) error {
	answer, err := a.call(ctx, "payroll", `{"ref":%q,"amount":%d}`, ref, rand.IntN(1000))
	answer, err = a.follow(ctx, answer, err)
	told := inDoubt
	if strings.HasPrefix(answer.text, `[{"done":true`) {
		told = done
		a.book.runs.Add(1)
	}
	a.book.tell(ref+"a", told)
	a.book.tell(ref+"b", told)
	return err
}

// follow stops at a run that needs someone to look into an unknown outcome.
func (a *agent) follow(ctx context.Context, last answer, err error) (answer, error) {
	for turns := 0; err == nil && last.thread != "" && !strings.Contains(last.text, "unknown"); turns++ {
		if turns == 5 {
			return last, fmt.Errorf("%s was never settled: %s", last.thread, last.text)
		}
		last, err = a.call(ctx, "resume_call", `{"thread_id":%q}`, last.thread)
	}
	return last, err
}

type answer struct{ text, thread string }

func (a *agent) call(ctx context.Context, tool, format string, values ...any) (got answer, err error) {
	a.book.calls.Add(1)
	result, err := a.session.CallTool(ctx, &mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(fmt.Sprintf(format, values...))})
	if err != nil {
		return got, err
	}
	for _, content := range result.Content {
		if text, ok := content.(*mcp.TextContent); ok {
			got.text += text.Text
		}
	}
	structured, _ := result.StructuredContent.(map[string]any)
	got.thread, _ = structured["thread_id"].(string)
	return got, findSecret("a reply", fmt.Append([]byte(got.text), structured))
}
