package guard_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/gate"
	"github.com/toolgate/toolgate/gate/guard"
	"github.com/toolgate/toolgate/gate/server"
)

type Refund struct {
	Amount int `json:"amount"`
}

// A refund is held, approved, and sent once however often it is resumed.
func Example() {
	ctx := context.Background()
	folder := check(os.MkdirTemp("", "guard"))
	defer os.RemoveAll(folder)
	file := filepath.Join(folder, "toolgate.db")
	local := check(server.Open(ctx, server.Options{Store: file})) // with no policy, it holds every call
	defer local.Close()
	client := check(local.Client("support")) // or gate.NewClient, for a gate elsewhere
	tools := check(toolgate.NewSet(toolgate.Func("refund", "Refund a charge.", toolgate.Write,
		func(_ context.Context, refund Refund) (string, error) {
			fmt.Println("refunding", refund.Amount)
			return "done", nil
		})))

	g := check(guard.Open(ctx, guard.Options{Store: file, Gate: client, Agent: "support"}))
	defer g.Close()
	guarded := g.Protect(tools)

	var thread string
	_, err := guarded.Call(ctx, "refund", Refund{Amount: 250})
	if held := (*toolgate.Held)(nil); errors.As(err, &held) {
		thread = held.ThreadID
		fmt.Println(held.Status)
	}

	check(check(local.Reviewer("finance")).Decide(ctx, thread, gate.Review{Status: gate.Approved, Revision: 1}))

	for range 2 {
		result, err := g.Resume(ctx, guarded, thread)
		fmt.Println(toolgate.Present(ctx, result, err).Text)
	}
	// Output:
	// pending_review
	// refunding 250
	// "done"
	// "done"
}

func check[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
