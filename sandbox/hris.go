package sandbox

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
)

// Employee is a record in the HR system. Like many real ones, the system will
// create the same person twice if it is asked twice.
type Employee struct {
	ID        string `json:"id"`
	FirstName string `json:"first_name"`
	LastName  string `json:"last_name"`
	Email     string `json:"email"`
	JobTitle  string `json:"job_title,omitempty"`
	Tasks     []Task `json:"tasks,omitempty"`
}

// Task is something that an employee has to do.
type Task struct {
	ID    string `json:"id"`
	Title string `json:"title"`
}

// Employees returns the HR system's records as they stand.
func (s *Sandbox) Employees() []Employee { return snapshot(s, &s.employees) }

func (s *Sandbox) listEmployees(*http.Request) (int, any) {
	return http.StatusOK, map[string]any{"data": append([]*Employee{}, s.employees...)}
}

func (s *Sandbox) createEmployee(r *http.Request) (int, any) {
	var e Employee
	if json.NewDecoder(r.Body).Decode(&e) != nil || e.FirstName == "" || e.LastName == "" || e.Email == "" {
		return http.StatusUnprocessableEntity, problem("an employee needs a first_name, a last_name and an email")
	}
	e.ID, e.Tasks = fmt.Sprintf("e-%d", len(s.employees)+1), nil
	s.employees = append(s.employees, &e)
	return http.StatusCreated, e
}

func (s *Sandbox) createTask(r *http.Request) (int, any) {
	i := slices.IndexFunc(s.employees, func(e *Employee) bool { return e.ID == r.PathValue("id") })
	if i < 0 {
		return http.StatusNotFound, problem("no such employee")
	}
	key := r.Header.Get("Idempotency-Key")
	if task, seen := s.taskByKey[key]; seen && key != "" {
		return http.StatusCreated, task
	}
	var task Task
	if json.NewDecoder(r.Body).Decode(&task) != nil || task.Title == "" {
		return http.StatusUnprocessableEntity, problem("a task needs a title")
	}
	e := s.employees[i]
	task.ID = fmt.Sprintf("%s-t-%d", e.ID, len(e.Tasks)+1)
	e.Tasks, s.taskByKey[key] = append(e.Tasks, task), task
	return http.StatusCreated, task
}
