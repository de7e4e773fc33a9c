package mcpserver

import (
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgate/toolgate"
)

func resultOf(answer toolgate.Answer) *mcp.CallToolResult {
	result := &mcp.CallToolResult{IsError: answer.IsError}
	if answer.Text != "" || len(answer.Attachments) == 0 {
		result.Content = append(result.Content, &mcp.TextContent{Text: answer.Text})
	}
	if answer.Structured != nil {
		result.StructuredContent = answer.Structured
	}
	for _, attachment := range answer.Attachments {
		result.Content = append(result.Content, contentOf(attachment))
	}
	return result
}

func contentOf(a toolgate.Attachment) mcp.Content {
	switch a.Kind {
	case toolgate.Image:
		return &mcp.ImageContent{MIMEType: a.MediaType, Data: a.Data}
	case toolgate.Audio:
		return &mcp.AudioContent{MIMEType: a.MediaType, Data: a.Data}
	case toolgate.Resource:
		return &mcp.EmbeddedResource{Resource: &mcp.ResourceContents{URI: a.URI, MIMEType: a.MediaType, Text: a.Text, Blob: a.Data}}
	case toolgate.Link:
		return &mcp.ResourceLink{URI: a.URI, Name: a.Name, MIMEType: a.MediaType, Description: a.Text}
	default:
		return &mcp.TextContent{Text: a.Text}
	}
}
