package mcpserver

import (
	"slices"
	"strconv"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/toolgate/toolgate/internal/rawjson"
)

func decodeLine(line string) (messages []jsonrpc.Message, batched bool, err error) {
	if line = strings.TrimPrefix(line, "\ufeff"); strings.TrimSpace(line) == "" {
		return nil, false, nil
	}
	value, err := rawjson.ParseLoose(line, rawjson.DefaultDepth)
	if err != nil {
		return nil, false, err
	}
	items := []rawjson.Value{value}
	if batched = value.First().Exists(); batched {
		items = slices.Collect(value.Items())
	}
	for _, item := range items {
		message, err := jsonrpc.DecodeMessage([]byte(item.Raw()))
		if err != nil {
			return nil, false, err
		}
		messages = append(messages, message)
	}
	return messages, batched, nil
}

// encodeMessage copies a result as it is, where the SDK would scan it once more.
func encodeMessage(message jsonrpc.Message) ([]byte, error) {
	response, ok := message.(*jsonrpc.Response)
	if !ok || response.Error != nil || len(response.Result) == 0 || !response.ID.IsValid() {
		return jsonrpc.EncodeMessage(message)
	}
	line := append(make([]byte, 0, len(response.Result)+64), `{"jsonrpc":"2.0","id":`...)
	switch id := response.ID.Raw().(type) {
	case int64:
		line = strconv.AppendInt(line, id, 10)
	case string:
		line = rawjson.AppendString(line, id)
	}
	return append(append(append(line, `,"result":`...), response.Result...), '}'), nil
}
