package stackone

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/toolgate/toolgate/internal/rawjson"
)

const (
	mostSearched = 50 // accounts
	mostHits     = 50
)

// searcher is one of StackOne's search tools, with the accounts that it spans.
type searcher struct {
	errand
	accounts []account
}

// findSearchers returns the tool that searches all the accounts or, where
// StackOne serves none, that of each account.
func (c *Client) findSearchers(ctx context.Context, accounts []account) ([]searcher, error) {
	whole, err := c.findSearcher(ctx, accounts)
	if err == nil || len(accounts) == 1 || throttled(err) {
		return []searcher{whole}, err
	}
	each := make([]searcher, len(accounts))
	return each, inParallel(ctx, len(accounts), func(ctx context.Context, i int) (err error) {
		each[i], err = c.findSearcher(ctx, accounts[i:i+1])
		return err
	})
}

func (c *Client) findSearcher(ctx context.Context, accounts []account) (searcher, error) {
	s := searcher{errand{Client: c, query: searchTools(accounts)}, accounts}
	served, err := s.run(ctx)
	for tool := range served.Items() {
		// One account's is named after it, with its id or without.
		if name := tool.Get("name").Text(); name == searchTool || len(accounts) == 1 && strings.HasSuffix(name, "_search_actions") {
			s.tool = name
			return s, nil
		}
	}
	return s, fmt.Errorf("finding the search tool of the account %s: %w", accounts[0].ID, cmp.Or(err, errors.New("none is served")))
}

// ranked is an action as StackOne's search names it.
type ranked struct {
	action  string
	score   float64
	session string
}

// search asks about the wanted accounts, as narrowly as StackOne can be asked.
func (s searcher) search(ctx context.Context, in searchInput, wanted map[string]account) (found []ranked, err error) {
	accounts := slices.DeleteFunc(slices.Clone(s.accounts), func(a account) bool { return wanted[a.ID].ID == "" })
	if len(accounts) == 0 {
		return nil, nil
	}
	args := map[string]any{"query": in.Query, "top_k": in.TopK}
	if in.SessionID != "" {
		args["session_id"] = in.SessionID
	}
	switch {
	case len(accounts) == len(s.accounts): // as it always is for one account's tool, which takes neither
	case len(accounts) == 1:
		args["stackone_account_id"] = accounts[0].ID
	case !slices.ContainsFunc(accounts, func(a account) bool { return a.Provider != accounts[0].Provider }):
		args["provider"] = accounts[0].Provider
	}
	s.args, _ = rawjson.Marshal(args) // strings and a number
	reply, err := s.run(ctx)
	for hit := range reply.Get("actions").Items() {
		score, _ := strconv.ParseFloat(hit.Get("similarity_score").Raw(), 64) // a related action may have none
		found = append(found, ranked{hit.Get("action_id").Text(), score, reply.Get("session_id").Text()})
	}
	return found, err
}

func searchAll(ctx context.Context, searchers []searcher, in searchInput, wanted map[string]account) ([]ranked, error) {
	rankings := make([][]ranked, len(searchers))
	err := inParallel(ctx, len(searchers), func(ctx context.Context, i int) (err error) {
		rankings[i], err = searchers[i].search(ctx, in, wanted)
		return err
	})
	if err != nil {
		return nil, err
	}
	merged := slices.Concat(rankings...)
	slices.SortStableFunc(merged, func(a, b ranked) int { return cmp.Compare(b.score, a.score) })
	return merged, nil
}
