import type { IncomingMessage, OutgoingHttpHeaders, ServerResponse } from "node:http";

/** Far more than any tool takes in one call. */
const MAX_BODY_BYTES = 2 * 1024 * 1024;

/** An error response. Its body is in OAuth's format, which clients know how to show. */
export class HttpError extends Error {
  constructor(
    readonly status: number,
    readonly code: string,
    message: string,
    readonly headers: OutgoingHttpHeaders = {},
  ) {
    super(message);
  }
}

export function sendJson(
  response: ServerResponse,
  status: number,
  value: object,
  extraHeaders?: OutgoingHttpHeaders,
): void {
  const headers = { "Content-Type": "application/json", "Cache-Control": "no-store", ...extraHeaders };
  response.writeHead(status, { ...headers, "X-Content-Type-Options": "nosniff" }).end(JSON.stringify(value));
}

const tooLarge = (): HttpError =>
  new HttpError(413, "too_large", `A request's body may have at most ${MAX_BODY_BYTES} bytes. Nothing ran.`);

/** The rest of an oversized body is read and dropped: closing would hide the error from a client still sending. */
function readBody(request: IncomingMessage): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    if (Number(request.headers["content-length"]) > MAX_BODY_BYTES) throw tooLarge();
    let chunks: Buffer[] | undefined = [];
    let bytes = 0;
    request.on("data", (chunk: Buffer) => {
      bytes += chunk.length;
      if (bytes <= MAX_BODY_BYTES) return void chunks?.push(chunk);
      if (chunks) reject(tooLarge());
      chunks = undefined;
    });
    request.on("error", reject).on("end", () => resolve(Buffer.concat(chunks ?? [])));
  });
}

export async function readJsonBody(request: IncomingMessage): Promise<unknown> {
  const text = new TextDecoder().decode(await readBody(request));
  try {
    return JSON.parse(text);
  } catch {
    throw new HttpError(400, "invalid_request", "The request's body is not JSON. Nothing ran.");
  }
}
