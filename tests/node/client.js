// Runs the calls in argv[2] against the server in the other arguments, and prints what the official client got.
// "$URI" in an argument stands for the last workspace:// URI that a reply held.
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

const [calls, command, ...args] = process.argv.slice(2);
const client = new Client({ name: "test", version: "1" });
await client.connect(new StdioClientTransport({ command, args }));
const { tools } = await client.listTools();
const replies = [];
let uri = "";
for (const [name, given] of JSON.parse(calls)) {
  const reply = await client.callTool({ name, arguments: JSON.parse(JSON.stringify(given).replace("$URI", uri)) });
  uri = JSON.stringify(reply).match(/workspace:\/\/art_\w{10}/)?.[0] ?? uri;
  replies.push(reply);
}
const { resources } = await client.listResources();
await client.close();
console.log(JSON.stringify({ tools, replies, resources }));
