package cli

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/catalog"
	"github.com/toolgate/toolgate/internal/config"
	"github.com/toolgate/toolgate/search"
)

const (
	// accountHeader narrows a request to one account. The host sets it; no model can.
	accountHeader = "Toolgate-Account"

	mostToolsOffered = 128 // what every model API takes
	viewsKept        = 4096
)

// offering is what serve offers under one configuration, and to whom.
type offering struct {
	*loaded
	mode       string
	keys       map[config.KeyHash]string
	background context.Context
	stop       context.CancelFunc

	mu      sync.Mutex
	edition *edition
}

func (o *offering) close() {
	o.stop()
	o.loaded.close()
}

// caller is who a request is from. Either part may be empty.
type caller struct{ agent, account string }

var (
	errNoKey      = errors.New("send an agent's key as 'Authorization: Bearer KEY'")
	errBadAccount = errors.New(accountHeader + " must name one account that this agent may use")
)

func (o *offering) identify(header http.Header) (who caller, err error) {
	if header != nil && len(o.config.Agents) > 0 {
		scheme, key, _ := strings.Cut(header.Get("Authorization"), " ")
		if who.agent = o.keys[config.HashKey(key)]; who.agent == "" || !strings.EqualFold(scheme, "Bearer") {
			return who, errNoKey
		}
	}
	named := header.Values(accountHeader)
	if len(named) == 0 {
		return who, nil
	}
	who.account = named[0]
	exists := false
	for _, source := range o.config.Sources {
		_, has := source.Accounts[who.account]
		exists = exists || has
	}
	excludes := func(scope catalog.Scope) bool {
		return len(scope.Accounts) > 0 && !slices.Contains(scope.Accounts, who.account)
	}
	if len(named) > 1 || !exists || excludes(o.config.Agents[who.agent].Scope()) || slices.ContainsFunc(o.scopes, excludes) {
		return who, errBadAccount
	}
	return who, nil
}

// edition is what has been worked out from one state of the catalog.
type edition struct {
	whole   *toolgate.Set
	tools   *toolgate.Set // within the command's own filters
	index   func() *search.Index
	stop    context.CancelFunc
	byAgent map[string]*toolgate.Set
	views   *lru.Cache[caller, func() *toolgate.Set]
}

func (o *offering) toolsFor(who caller) *toolgate.Set { return o.viewFor(who)() }

func (o *offering) viewFor(who caller) func() *toolgate.Set {
	o.mu.Lock()
	defer o.mu.Unlock()
	if whole := o.catalog.Tools(); o.edition == nil || o.edition.whole != whole {
		o.renew(whole)
	}
	e := o.edition
	if view, ok := e.views.Get(who); ok {
		return view
	}
	if e.byAgent[who.agent] == nil {
		e.byAgent[who.agent] = o.narrow(e.tools, o.config.Agents[who.agent].Scope())
	}
	scope := e.byAgent[who.agent]
	if who.account != "" {
		scope = scope.OnlyAccounts(who.account)
	}
	view := sync.OnceValue(func() *toolgate.Set {
		if o.mode == modeTools || o.mode == modeAuto && scope.Len() <= mostToolsOffered {
			return scope
		}
		return e.index().Tools(scope)
	})
	e.views.Add(who, view)
	return view
}

func (o *offering) renew(whole *toolgate.Set) {
	if o.edition != nil {
		o.edition.stop()
	}
	ctx, stop := context.WithCancel(o.background)
	e := &edition{whole: whole, tools: o.narrow(whole), stop: stop, byAgent: map[string]*toolgate.Set{}}
	e.views, _ = lru.New[caller, func() *toolgate.Set](viewsKept) // only a size below 1 fails
	e.index = sync.OnceValue(func() *search.Index {
		index := search.NewIndex(e.tools)
		go o.keepEmbedding(ctx, index)
		return index
	})
	o.edition = e
}

func (o *offering) keepEmbedding(ctx context.Context, index *search.Index) {
	pauses := &backoff.ExponentialBackOff{InitialInterval: 5 * time.Second, Multiplier: 2, MaxInterval: 10 * time.Minute}
	_, _ = backoff.Retry(ctx, func() (any, error) { return nil, embed(ctx, index, o.config, o.logger) }, // it ends only in success or with ctx
		backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(0),
		backoff.WithNotify(func(err error, _ time.Duration) {
			o.logger.Warn("searching by words alone for now", "reason", err.Error())
		}))
}
