import { type Headers, valuesOf } from "./headers.js";

/** A request that the proxy answers by itself. */
export class Refusal extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(`ptygate: ${message}`);
  }
}

export interface RefusalResponse {
  readonly status: number;
  readonly headers: Headers;
  readonly body: string;
}

/** Each client prints the reason: git from plain text, npm from `error`, gh from `message` and cargo from `errors`. */
export function refusalResponse({ status, message }: Refusal, request: Headers): RefusalResponse {
  const isGit = valuesOf(request, "user-agent").some((agent) => agent.startsWith("git/"));
  const body = `${isGit ? message : JSON.stringify({ error: message, message, errors: [{ detail: message }] })}\n`;
  const headers: Headers = [
    ["content-type", isGit ? "text/plain; charset=utf-8" : "application/json"],
    ["content-length", String(Buffer.byteLength(body))],
  ];
  return { status, headers, body };
}
