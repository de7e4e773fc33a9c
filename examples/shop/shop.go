// Package shop is a small API for the examples to call. It keeps its orders in memory.
package shop

import (
	_ "embed"
	"encoding/json"
	"net/http"
	"slices"
	"sync"
)

// Document is the shop's OpenAPI document.
//
//go:embed openapi.yaml
var Document []byte

type order struct {
	ID           string `json:"id"`
	Status       string `json:"status"`
	Total        int    `json:"total"`
	Refunded     int    `json:"refunded"`
	ClientSecret string `json:"client_secret"`
}

type shop struct {
	mu     sync.Mutex
	orders []*order
}

// New returns a shop with two paid orders.
func New() http.Handler {
	s := &shop{orders: []*order{
		{ID: "o-1001", Status: "paid", Total: 4200, ClientSecret: "cs-example-1"},
		{ID: "o-1002", Status: "paid", Total: 25000, ClientSecret: "cs-example-2"},
	}}
	routes := http.NewServeMux()
	routes.Handle("GET /orders", s.answer(s.list))
	routes.Handle("GET /orders/{id}", s.answer(s.get))
	routes.Handle("POST /orders/{id}/refunds", s.answer(s.refund))
	return routes
}

func (s *shop) answer(handle func(*http.Request) (status int, body any)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		defer s.mu.Unlock()
		status, body := handle(r)
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		_ = json.NewEncoder(w).Encode(body) // the client has gone
	})
}

func problem(text string) any { return map[string]string{"error": text} }

func (s *shop) list(r *http.Request) (int, any) {
	status := r.FormValue("status")
	return http.StatusOK, slices.DeleteFunc(slices.Clone(s.orders), func(o *order) bool { return status != "" && o.Status != status })
}

func (s *shop) get(r *http.Request) (int, any) {
	for _, o := range s.orders {
		if o.ID == r.PathValue("id") {
			return http.StatusOK, o
		}
	}
	return http.StatusNotFound, problem("no such order")
}

func (s *shop) refund(r *http.Request) (int, any) {
	status, found := s.get(r)
	o, ok := found.(*order)
	if !ok {
		return status, found
	}
	var refund struct{ Amount int }
	if json.NewDecoder(r.Body).Decode(&refund) != nil || refund.Amount < 1 || refund.Amount > o.Total-o.Refunded {
		return http.StatusUnprocessableEntity, problem("the amount must be from 1 to what is left of the order")
	}
	if o.Refunded += refund.Amount; o.Refunded == o.Total {
		o.Status = "refunded"
	}
	return http.StatusCreated, o
}
