package modeltest

import (
	"encoding/base64"
	"encoding/json"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/internal/rawjson"
)

func readChat(body rawjson.Value, h *history) []rawjson.Value {
	for message := range body.Get("messages").Items() {
		if message.Get("role").Text() == "tool" {
			result := resultOf(message.Get("content"))
			h.demand(result.Images == 0, "a tool message holds only text")
			h.answered(message.Get("tool_call_id").Text(), result)
			continue
		}
		h.settle()
		h.said(message.Get("content"))
		for call := range message.Get("tool_calls").Items() {
			h.called(call.Get("id").Text(), call.Get("function").Get("name").Text())
		}
	}
	return slices.Collect(body.Get("tools").Items())
}

func writeChat(turn Turn, ids []string) object {
	message, reason := object{"role": "assistant", "content": turn.Text}, "stop"
	var calls []object
	for i, call := range turn.Calls {
		calls = append(calls, object{"id": ids[i], "type": "function", "function": object{"name": call.Name, "arguments": call.Arguments}})
		message["tool_calls"], reason = calls, "tool_calls"
	}
	if turn.CutShort {
		reason = "length"
	}
	return object{"id": "completion", "object": "chat.completion", "choices": []object{{"index": 0, "message": message, "finish_reason": reason}}}
}

func readResponses(body rawjson.Value, h *history) []rawjson.Value {
	h.said(body.Get("instructions"))
	reasoning := ""
	for item := range body.Get("input").Items() {
		switch id := item.Get("call_id").Text(); item.Get("type").Text() {
		case "reasoning":
			reasoning = item.Get("encrypted_content").Text()
		case "function_call":
			h.demand(len(h.owed) > 0 || reasoning == signature(id), "the call %s came without its reasoning item", id)
			h.called(id, item.Get("name").Text())
		case "function_call_output":
			h.answered(id, resultOf(item.Get("output")))
		default:
			h.said(item.Get("content"))
		}
	}
	return slices.Collect(body.Get("tools").Items())
}

func writeResponses(turn Turn, ids []string) object {
	reply, output := object{"id": "response", "object": "response", "status": "completed"}, []object{}
	if turn.CutShort {
		reply["status"], reply["incomplete_details"] = "incomplete", object{"reason": "max_output_tokens"}
	}
	if len(ids) > 0 {
		output = append(output, object{"type": "reasoning", "id": "rs_" + ids[0], "summary": []object{}, "encrypted_content": signature(ids[0])})
	}
	if turn.Text != "" {
		text := object{"type": "output_text", "text": turn.Text, "annotations": []object{}}
		output = append(output, object{"type": "message", "id": "message", "role": "assistant", "status": "completed", "content": []object{text}})
	}
	for i, call := range turn.Calls {
		output = append(output, object{"type": "function_call", "id": "fc_" + ids[i], "call_id": ids[i], "name": call.Name, "arguments": call.Arguments})
	}
	reply["output"] = output
	return reply
}

func readAnthropic(body rawjson.Value, h *history) []rawjson.Value {
	h.demand(body.Get("max_tokens").Exists(), "max_tokens is required")
	h.said(body.Get("system"))
	for message := range body.Get("messages").Items() {
		thinking := ""
		for block := range message.Get("content").Items() {
			switch id := block.Get("id").Text(); block.Get("type").Text() {
			case "thinking":
				thinking = block.Get("signature").Text()
			case "tool_use":
				h.demand(len(h.owed) > 0 || thinking == signature(id), "the call %s came without its thinking block", id)
				h.called(id, block.Get("name").Text())
			case "tool_result":
				result := resultOf(block.Get("content"))
				result.IsError = block.Get("is_error").True()
				h.demand(strings.TrimSpace(result.Text) != "", "a text block is blank")
				h.answered(block.Get("tool_use_id").Text(), result)
			default:
				h.settle()
				h.said(block.Get("text"))
			}
		}
		if message.Get("role").Text() == "user" {
			h.settle()
		}
	}
	return slices.Collect(body.Get("tools").Items())
}

func writeAnthropic(turn Turn, ids []string) object {
	content, reason := []object{}, "end_turn"
	if len(ids) > 0 {
		content, reason = append(content, object{"type": "thinking", "thinking": "Let me see.", "signature": signature(ids[0])}), "tool_use"
	}
	if turn.Text != "" {
		content = append(content, object{"type": "text", "text": turn.Text})
	}
	for i, call := range turn.Calls {
		content = append(content, object{"type": "tool_use", "id": ids[i], "name": call.Name, "input": json.RawMessage(call.Arguments)})
	}
	if turn.CutShort {
		reason = "max_tokens"
	}
	return object{"id": "message", "type": "message", "role": "assistant", "content": content, "stop_reason": reason}
}

func readGemini(body rawjson.Value, h *history) (declarations []rawjson.Value) {
	h.said(body.Get("systemInstruction").Get("parts"))
	for content := range body.Get("contents").Items() {
		answers := len(h.owed) > 0
		for part := range content.Get("parts").Items() {
			if call := part.Get("functionCall"); call.Exists() {
				id := call.Get("id").Text()
				signed, _ := base64.StdEncoding.DecodeString(part.Get("thoughtSignature").Text())
				h.demand(len(h.owed) > 0 || string(signed) == signature(id), "the call %s came without its thought signature", id)
				h.called(id, call.Get("name").Text())
			}
			if response := part.Get("functionResponse"); response.Exists() {
				id, result := response.Get("id").Text(), response.Get("response")
				h.demand(response.Get("name").Text() == h.made[id].Name, "the response to %s has another name", id)
				h.demand(result.Kind() == rawjson.Object, "the response to %s is no object", id)
				h.demand(!hasKey(result, "$ref"), "the response to %s refers to media that it does not have", id)
				text := result.Get("error").Or(result.Get("output")).Or(rawjson.Trusted(rawjson.AppendString(nil, result.Raw())))
				h.answered(id, Result{Text: text.Text(), IsError: result.Get("error").Exists()})
			}
			h.said(part.Get("text"))
		}
		if answers {
			h.settle()
		}
	}
	for tool := range body.Get("tools").Items() {
		declarations = slices.AppendSeq(declarations, tool.Get("functionDeclarations").Items())
	}
	return declarations
}

func hasKey(value rawjson.Value, key string) bool {
	inner := slices.Collect(value.Items())
	for _, member := range value.Members() {
		inner = append(inner, member)
	}
	return value.Get(key).Exists() || slices.ContainsFunc(inner, func(v rawjson.Value) bool { return hasKey(v, key) })
}

func writeGemini(turn Turn, ids []string) object {
	var parts []object
	for i, call := range turn.Calls {
		parts = append(parts, object{"functionCall": object{"id": ids[i], "name": call.Name, "args": json.RawMessage(call.Arguments)}})
		parts[0]["thoughtSignature"] = []byte(signature(ids[0]))
	}
	if turn.Text != "" {
		parts = append(parts, object{"text": turn.Text})
	}
	reason := "STOP"
	if turn.CutShort {
		reason = "MAX_TOKENS"
	}
	return object{"candidates": []object{{"content": object{"role": "model", "parts": parts}, "finishReason": reason}}}
}
