// usage: node client.mjs PROGRAM DATABASE CALLS
// Makes each call of a JSON array with the protocol's official client, and prints what came back.
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

const [command, database, calls] = process.argv.slice(2);
const client = new Client({ name: "test", version: "1" });

await client.connect(new StdioClientTransport({ command, args: ["mcp", database], env: process.env }));
await client.ping();

const { tools } = await client.listTools();
const results = [];

for (const call of JSON.parse(calls))
  results.push(await client.callTool(call).catch((error) => ({ code: error.code })));
console.log(JSON.stringify({ server: client.getServerVersion(), tools, results }));
await client.close();
