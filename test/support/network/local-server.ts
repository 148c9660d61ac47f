import { listening } from "../daemon/upstream.js";

/** A web server on this machine, which a sandbox at `medium` may reach only after a question. */
export async function localServer() {
  const local = { requests: 0 };
  const { http } = await listening((_request, response) => response.end(`reply-${++local.requests}\n`));
  const { port } = http.address();
  return Object.assign(local, { port, host: `localhost:${port}`, curl: `curl -4sS http://localhost:${port}/` });
}
