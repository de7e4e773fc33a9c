// An agent on the Vercel AI SDK, whose tools come from toolgate over MCP. It needs
// OPENAI_API_KEY, Node 22.18 or later, and toolgate on PATH:
//
//   node agent.ts "Refund 5.00 of order o-1001." --spec ../../sandbox/shop.yaml
//
// The arguments after the task are those of toolgate serve.
import { createMCPClient } from "@ai-sdk/mcp";
import { Experimental_StdioMCPTransport as StdioTransport } from "@ai-sdk/mcp/mcp-stdio";
import { openai } from "@ai-sdk/openai";
import { generateText, stepCountIs, type ToolSet } from "ai";

const [task, ...flags] = process.argv.slice(2);
const toolgate = await createMCPClient({
  transport: new StdioTransport({
    command: "toolgate",
    args: ["serve", "--mode", "search-and-execute", ...flags],
    env: process.env as Record<string, string>, // for the APIs' keys
  }),
});
try {
  const { text } = await generateText({
    model: openai.chat(process.env.MODEL ?? "gpt-5"),
    tools: (await toolgate.tools()) as ToolSet, // the two packages may have different copies of these types
    stopWhen: stepCountIs(20),
    prompt: task,
  });
  console.log(text);
} finally {
  await toolgate.close();
}
