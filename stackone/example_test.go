package stackone_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/stackonetest"
	"github.com/toolgate/toolgate/stackone"
)

// imitate points the environment at an imitation of StackOne, and gives a folder for files.
func imitate() (folder string, stop func()) {
	service := stackonetest.Start(stackonetest.Config{})
	folder, err := os.MkdirTemp("", "stackone")
	check(err)
	check(os.Setenv("STACKONE_API_KEY", stackonetest.Key))
	check(os.Setenv("STACKONE_BASE_URL", service.URL))
	return folder, func() {
		service.Close()
		check(os.RemoveAll(folder))
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func Example() {
	_, stop := imitate()
	defer stop()
	ctx := context.Background()

	tools, err := stackone.Load(ctx, stackone.Options{AccountID: "workday-1"})
	check(err)
	result, err := tools.Call(ctx, "workday_list_workers", map[string]any{"page_size": 3})
	check(err)

	fmt.Println(string(result.Body))
	// Output: {"isError":false,"result":{"data":[{"first_name":"Ada","id":"7","last_name":"Lovelace"}],"next":null}}
}

func Example_availableTools() {
	_, stop := imitate()
	defer stop()

	tools, err := stackone.Load(context.Background(), stackone.Options{Providers: []string{"workday"}})
	check(err)
	for tool := range tools.All() {
		fmt.Printf("%s (%s): %s\n", tool.Name(), tool.Effect(), tool.Description())
	}
	// Output:
	// workday_list_workers (read): List workers.
	// workday_get_worker (read): Get one worker by id.
	// workday_create_worker (write): Create a new worker.
	// workday_delete_worker (destructive): Delete one worker for good.
}

func Example_filters() {
	_, stop := imitate()
	defer stop()

	tools, err := stackone.Load(context.Background(), stackone.Options{
		AccountIDs: []string{"bamboo-eu", "bamboo-us", "workday-1"},
		Providers:  []string{"hibob", "bamboohr"},
		Actions:    []string{"*_list_*", "*_get_*"},
	})
	check(err)
	for tool := range tools.All() {
		fmt.Println(tool.Name(), tool.Accounts())
	}
	// Output:
	// bamboohr_list_employees [{bamboo-eu Acme Europe} {bamboo-us Acme America}]
	// bamboohr_get_employee [{bamboo-eu Acme Europe} {bamboo-us Acme America}]
}

func Example_searchAndExecute() {
	_, stop := imitate()
	defer stop()
	ctx := context.Background()

	tools, err := stackone.Load(ctx, stackone.Options{Mode: stackone.SearchAndExecute})
	check(err)
	found, err := tools.Call(ctx, "stackone_search_actions", `{"query": "create employee", "top_k": 1}`)
	check(err)
	call, err := tools.Prepare(ctx, "stackone_execute_action",
		`{"action_id": "bamboohr_create_employee", "stackone_account_id": "bamboo-eu", "body": {"first_name": "Ada"}}`)
	check(err)

	hits, err := found.Select(ctx, ".actions[] | [.action_id, .available_accounts[].id]")
	check(err)
	fmt.Println(string(hits.Body))
	fmt.Println(call.Tool, call.Effect, call.Account, string(call.Args))
	// Output:
	// ["bamboohr_create_employee","bamboo-eu","bamboo-us"]
	// bamboohr_create_employee write bamboo-eu {"first_name":"Ada"}
}

func Example_unified() {
	folder, stop := imitate()
	defer stop()
	ctx := context.Background()

	tools, err := stackone.Load(ctx, stackone.Options{
		Mode: stackone.Unified, Actions: []string{"hris_*"}, AccountID: "bamboo-eu", CacheDir: folder,
	})
	check(err)
	result, err := tools.Call(ctx, "hris_list_employees", `{"filter": {"updated_after": "2026-03-01T00:00:00Z"}}`)
	check(err)

	fmt.Println(string(result.Body))
	// Output: {"data":[{"id":"3","name":"Grace Hopper","updated_at":"2026-03-10T00:00:00.000Z"}],"next":null}
}

func Example_accountIDs() {
	folder, stop := imitate()
	defer stop()
	ctx := context.Background()

	client, err := stackone.New(stackone.Options{Mode: stackone.Unified, AccountID: "bamboo-eu", CacheDir: folder})
	check(err)
	europe, err := client.Load(ctx) // the client's account
	check(err)
	america, err := client.LoadFor(ctx, "bamboo-us") // another, for these tools
	check(err)
	group := america.Lookup("hris_list_employees").WithAccount("workday-1") // another, for one tool

	for _, tool := range []*toolgate.Tool{europe.Lookup("hris_list_employees"), america.Lookup("hris_list_employees"), group} {
		call, err := tool.Prepare(ctx, nil)
		check(err)
		fmt.Println(call.Headers["X-Account-Id"])
	}
	fmt.Println(group.Account())
	// Output:
	// bamboo-eu
	// bamboo-us
	// workday-1
	// workday-1
}

func Example_fileUpload() {
	folder, stop := imitate()
	defer stop()
	ctx := context.Background()
	check(os.WriteFile(filepath.Join(folder, "Sample.PDF"), []byte("hi"), 0o600))

	tools, err := stackone.Load(ctx, stackone.Options{
		Mode: stackone.Unified, Actions: []string{"*_upload_*"}, AccountID: "workday-1", CacheDir: folder,
		Settings: toolgate.Settings{UploadFolders: []string{folder}},
	})
	check(err)
	call, err := tools.Prepare(ctx, "documents_upload_file", `{"file_path": "Sample.PDF"}`) // a dry run
	check(err)
	result, err := tools.Send(ctx, call)
	check(err)

	fmt.Println(string(call.OriginalArgs))
	fmt.Println(string(call.Args))
	fmt.Println(call.Method, call.Headers["Authorization"], result.Status)
	// Output:
	// {"file_path":"Sample.PDF"}
	// {"name":"Sample.PDF","content":"aGk=","file_format":{"value":"pdf"}}
	// POST Basic [redacted] 201
}

func Example_keyBaseURLAndTimeouts() {
	service := stackonetest.Start(stackonetest.Config{})
	defer service.Close()

	tools, err := stackone.Load(context.Background(), stackone.Options{
		APIKey: stackonetest.Key, BaseURL: service.URL, Timeout: time.Minute,
		Execute: stackone.Execute{AccountIDs: []string{"teamtailor-1"}, Timeout: 5 * time.Minute},
	})
	check(err)
	fmt.Println(tools.Len(), tools.Lookup("teamtailor_list_candidates").Accounts())
	// Output: 4 [{teamtailor-1 Acme Recruiting}]
}

func Example_transformer() {
	_, stop := imitate()
	defer stop()
	ctx := context.Background()

	type name struct {
		First string `json:"first_name"`
		Last  string `json:"last_name"`
	}
	directory := map[string]name{"user123": {"Ada", "Lovelace"}}
	byUserID := toolgate.Transform("user_id", "The person's id in our directory.", func(_ context.Context, id string) (name, error) {
		if person, known := directory[id]; known {
			return person, nil
		}
		return name{}, fmt.Errorf("there is no user %q", id)
	})
	tools, err := stackone.Load(ctx, stackone.Options{
		AccountID: "workday-1", Settings: toolgate.Settings{Transformers: []toolgate.Transformer{byUserID}},
	})
	check(err)
	call, err := tools.Prepare(ctx, "workday_create_worker", `{"user_id": "user123"}`)
	check(err)

	fmt.Println(call.Body)
	// Output: {"name":"workday_create_worker","arguments":{"body":{"first_name":"Ada","last_name":"Lovelace"}}}
}
