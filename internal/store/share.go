package store

import (
	"context"
	"sync"
)

type sharingKey struct{}

// sharing is the stores that are open under one context, by location.
type sharing struct {
	mu   sync.Mutex
	open map[string]*shared
}

type shared struct {
	*DB
	users int
}

// Sharing returns a context under which [Open] gives all who name one location the same
// connections. Their writes then commit in one group, and do not poll for each other's lock.
func Sharing(ctx context.Context) context.Context {
	return context.WithValue(ctx, sharingKey{}, &sharing{open: map[string]*shared{}})
}

func (s *sharing) join(ctx context.Context, location string) (*DB, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open[location] == nil {
		db, err := connect(ctx, location)
		if err != nil {
			return nil, err
		}
		s.open[location] = &shared{DB: db}
	}
	joined := s.open[location]
	joined.users++
	return &DB{connections: joined.connections, close: sync.OnceValue(func() error {
		s.mu.Lock()
		defer s.mu.Unlock()
		if joined.users--; joined.users > 0 {
			return nil
		}
		delete(s.open, location)
		return joined.Close()
	})}, nil
}
