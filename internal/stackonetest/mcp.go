package stackonetest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

type rpcRequest struct {
	ID     json.RawMessage
	Method string
	Params struct {
		ProtocolVersion, Cursor, Name string
		Arguments                     arguments
	}
}

// endpoint is what one URL and its accounts serve.
type endpoint struct {
	tools []Action
	call  func(name string, args arguments) object
}

func (s *Service) serveMCP(w http.ResponseWriter, r *http.Request) {
	var request rpcRequest
	accept, revision := r.Header.Get("Accept"), r.Header.Get("Mcp-Protocol-Version")
	switch {
	case r.Method != http.MethodPost:
		reply(w, http.StatusMethodNotAllowed, object{"jsonrpc": "2.0", "id": nil, "error": object{"code": -32000, "message": "Method not allowed."}})
	case !strings.Contains(accept, "application/json") || !strings.Contains(accept, "text/event-stream"):
		Refuse(w, http.StatusNotAcceptable, "accept both application/json and text/event-stream")
	case r.Header.Get("Content-Type") != "application/json":
		Refuse(w, http.StatusUnsupportedMediaType, "send application/json")
	case revision != "" && !speaks(revision):
		Refuse(w, http.StatusBadRequest, "unsupported protocol version")
	case json.NewDecoder(r.Body).Decode(&request) != nil:
		Refuse(w, http.StatusBadRequest, "malformed JSON-RPC")
	default:
		if e, ok := s.endpoint(w, r); ok {
			s.answer(w, e, request)
		}
	}
}

func speaks(revision string) bool { return revision == "2025-03-26" || revision == "2025-06-18" }

func (s *Service) endpoint(w http.ResponseWriter, r *http.Request) (e endpoint, ok bool) {
	query := r.URL.Query()
	ids := strings.Split(cmp.Or(r.Header.Get("X-Account-Id"), query.Get("x-account-id")), ",")
	searching, most := query.Get("tool-mode") == "search_execute", 1
	if searching && !s.config.PairsOnly {
		most = 50
	}
	if len(ids) > most {
		Refuse(w, http.StatusBadRequest, fmt.Sprintf("at most %d accounts", most))
		return e, false
	}
	var accounts []Account
	for _, id := range ids {
		a, ok := s.account(w, id)
		if !ok {
			return e, false
		}
		if a.EndUser != "" && r.Header.Get("X-End-User-Id") != a.EndUser && !slices.Contains(query["x-end-user-id"], a.EndUser) {
			Refuse(w, http.StatusBadRequest, "x-end-user-id header does not match account end user id for account "+id)
			return e, false
		}
		accounts = append(accounts, a)
	}
	if searching {
		e = s.searchEndpoint(accounts)
	} else {
		e.tools = accounts[0].actions()
		e.call = func(name string, args arguments) object { return s.run(accounts[0], e.tools, name, args) }
	}
	if s.config.Feedback {
		e.tools = append(slices.Clip(e.tools), feedback())
	}
	return e, true
}

func (s *Service) answer(w http.ResponseWriter, e endpoint, request rpcRequest) {
	if request.ID == nil {
		w.WriteHeader(http.StatusAccepted)
		return
	}
	response := object{"jsonrpc": "2.0", "id": request.ID}
	switch params := request.Params; request.Method {
	case "initialize":
		if !speaks(params.ProtocolVersion) {
			params.ProtocolVersion = "2025-06-18"
		}
		response["result"] = object{
			"protocolVersion": params.ProtocolVersion, "capabilities": object{"tools": object{}}, "serverInfo": object{"name": "stackone", "version": "1"},
		}
	case "tools/list":
		response["result"] = s.page(e.tools, number(params.Cursor))
	case "tools/call":
		response["result"] = e.call(params.Name, params.Arguments)
	default:
		response["error"] = object{"code": -32601, "message": "Method not found"}
	}
	if s.config.JSONReplies {
		reply(w, http.StatusOK, response)
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	fmt.Fprintf(w, "event: message\ndata: %s\n\n", encode(response))
}

func (s *Service) page(all []Action, from int) object {
	size, tools := cmp.Or(s.config.ToolsPerPage, len(all)), []object{}
	for _, a := range window(all, from, size) {
		tools = append(tools, object{"name": a.Name, "description": a.Description, "inputSchema": json.RawMessage(a.Schema)})
	}
	page := object{"tools": tools}
	if from+size < len(all) {
		page["nextCursor"] = strconv.Itoa(from + size)
	}
	return page
}
