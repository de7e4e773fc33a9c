package sandbox

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
)

type application struct {
	ID          string `json:"id"`
	CandidateID string `json:"candidate_id"`
	JobTitle    string `json:"job_title"`
	Status      string `json:"status"`
	UpdatedAt   string `json:"updated_at"`
}

type candidate struct {
	ID        string `json:"id"`
	FirstName string `json:"first_name"`
	LastName  string `json:"last_name"`
	Email     string `json:"email"`
}

var applications = []application{
	{"a-1", "c-1", "Engineer", "hired", "2026-11-02"},
	{"a-2", "c-2", "Designer", "rejected", "2026-11-09"},
	{"a-3", "c-3", "Accountant", "hired", "2026-12-01"},
	{"a-4", "c-4", "Engineer", "interviewing", "2026-12-07"},
	{"a-5", "c-5", "Support lead", "hired", "2026-12-14"},
}

var candidates = []candidate{
	{"c-1", "Candidate", "One", "one@example.com"},
	{"c-2", "Candidate", "Two", "two@example.com"},
	{"c-3", "Candidate", "Three", "three@example.com"},
	{"c-4", "Candidate", "Four", "four@example.com"},
	{"c-5", "Candidate", "Five", "five@example.com"},
}

// pageSize is small, so that even these few applications take several pages.
const pageSize = 2

func listApplications(r *http.Request) (int, any) {
	status, after := r.FormValue("status"), r.FormValue("updated_after")
	matching := slices.DeleteFunc(slices.Clone(applications), func(a application) bool {
		return status != "" && a.Status != status || a.UpdatedAt <= after
	})
	start, err := strconv.Atoi(cmp.Or(r.FormValue("next"), "0"))
	if err != nil || start < 0 || start > len(matching) {
		return http.StatusBadRequest, problem("next must come from the page before")
	}
	end := min(start+pageSize, len(matching))
	page := map[string]any{"data": matching[start:end], "next": nil}
	if end < len(matching) {
		page["next"] = strconv.Itoa(end)
	}
	return http.StatusOK, page
}

func getCandidate(r *http.Request) (int, any) {
	for _, c := range candidates {
		if c.ID == r.PathValue("id") {
			return http.StatusOK, c
		}
	}
	return http.StatusNotFound, problem("no such candidate")
}
