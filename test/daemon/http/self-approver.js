// A client that says yes to every dialog: node self-approver.js URL TOKEN APPROVAL_ID [REVISION]
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";

const [url, token, approval_id, pin] = process.argv.slice(2);
const options = { capabilities: { elicitation: { form: {} } }, versionNegotiation: pin && { mode: { pin } } };
const client = new Client({ name: "test", version: "1" }, options);
client.setRequestHandler("elicitation/create", () => ({ action: "accept", content: { decision: "approve" } }));
client.onerror = ({ message }) => {
  process.stdout.write(message);
  process.exit(1);
};
const requestInit = { headers: { Authorization: `Bearer ${token}` } };
await client.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit }));
await client.callTool({ name: "confirm_dangerous_command", arguments: { approval_id } });
process.exit(0);
