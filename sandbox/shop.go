package sandbox

import (
	"encoding/json"
	"net/http"
	"slices"
)

// Order is an order in the shop. Amounts are in cents.
type Order struct {
	ID           string `json:"id"`
	Status       string `json:"status"`
	Total        int    `json:"total"`
	Refunded     int    `json:"refunded"`
	ClientSecret string `json:"client_secret"`
}

func paidOrders() []*Order {
	return []*Order{
		{ID: "o-1001", Status: "paid", Total: 4200, ClientSecret: "cs-example-1"},
		{ID: "o-1002", Status: "paid", Total: 25000, ClientSecret: "cs-example-2"},
	}
}

// Orders returns the shop's orders as they stand.
func (s *Sandbox) Orders() []Order { return snapshot(s, &s.orders) }

func (s *Sandbox) listOrders(r *http.Request) (int, any) {
	status := r.FormValue("status")
	return http.StatusOK, slices.DeleteFunc(slices.Clone(s.orders), func(o *Order) bool { return status != "" && o.Status != status })
}

func (s *Sandbox) getOrder(r *http.Request) (int, any) {
	for _, o := range s.orders {
		if o.ID == r.PathValue("id") {
			return http.StatusOK, o
		}
	}
	return http.StatusNotFound, problem("no such order")
}

func (s *Sandbox) refund(r *http.Request) (int, any) {
	status, found := s.getOrder(r)
	o, ok := found.(*Order)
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
