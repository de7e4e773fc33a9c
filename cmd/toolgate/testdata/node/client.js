// Connects the TypeScript SDK's client to a URL or a command. For each line of
// input, [tool, arguments] or [] for the list of tools, it prints the result.
import { createInterface } from "node:readline";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const [target, ...args] = process.argv.slice(2);
const client = new Client({ name: "test", version: "1" });
await client.connect(
  target.startsWith("http")
    ? new StreamableHTTPClientTransport(new URL(target))
    : new StdioClientTransport({ command: target, args, env: process.env }),
);

async function list(cursor) {
  const { tools, nextCursor } = await client.listTools({ cursor });
  return [...tools.map((tool) => tool.name), ...(nextCursor ? await list(nextCursor) : [])];
}

for await (const line of createInterface({ input: process.stdin })) {
  const [name, input] = JSON.parse(line);
  console.log(JSON.stringify(name ? await client.callTool({ name, arguments: input }) : await list()));
}
await client.close();
