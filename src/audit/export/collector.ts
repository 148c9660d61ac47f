import { readFile, stat } from "node:fs/promises";
import { request as httpRequest, STATUS_CODES } from "node:http";
import { request as httpsRequest } from "node:https";
import { messageOf, systemCodeOf } from "../../common/errors.js";
import { isLoopback } from "../../common/loopback.js";
import { VERSION } from "../../common/package-info.js";

// A URL may contain a secret, and a collector may echo the token. So no message quotes the URL, token or response.

export interface Collector {
  readonly url: string;
  readonly tokenFile?: string;
}

export class CollectorRefusal extends Error {
  constructor(readonly status: number) {
    const isRedirect = status >= 300 && status < 400;
    const answer = `The collector answered ${status} ${STATUS_CODES[status] ?? ""}`.trim();
    super(`${answer}.${isRedirect ? " Redirects are not followed: put the final URL in audit.forward_url." : ""}`);
  }
}

/** Servers refuse longer headers. */
const MAX_TOKEN_BYTES = 16 * 1024;

async function readToken(file: string): Promise<string> {
  const stats = await stat(file).catch((error) => {
    throw new Error(`The token in ${file} cannot be read (${systemCodeOf(error)}).`);
  });
  const token = stats.isFile() && stats.size <= MAX_TOKEN_BYTES ? (await readFile(file, "utf8")).trim() : "";
  if (/^[!-~]+$/.test(token)) return token;
  throw new Error(`${file} must be a regular file that contains only the token: one word in ASCII, without "Bearer".`);
}

export async function collectorWarnings({ url, tokenFile }: Collector): Promise<string[]> {
  const { protocol, hostname } = new URL(url);
  const mode = tokenFile === undefined ? 0 : ((await stat(tokenFile).catch(() => undefined))?.mode ?? 0);
  return [
    protocol === "http:" &&
      !isLoopback(hostname) &&
      "Records and any token cross the network unencrypted. Use an https URL.",
    (mode & 0o044) !== 0 && `Other users may be able to read ${tokenFile}. Give it mode 600.`,
  ].filter((warning) => typeof warning === "string");
}

/** Resolves once the collector has answered with a 2xx. `logName` distinguishes this log from the others that it receives. */
export async function postBatch(
  { url, tokenFile }: Collector,
  { body, logName, signal, timeoutMs }: { body: Buffer; logName: string; signal: AbortSignal; timeoutMs: number },
): Promise<void> {
  const headers = {
    "content-type": "application/x-ndjson",
    "content-length": body.length,
    "user-agent": `ptygate/${VERSION}`,
    "ptygate-log": logName,
    ...(tokenFile !== undefined && { authorization: `Bearer ${await readToken(tokenFile)}` }),
  };
  const target = new URL(url);
  let timer: NodeJS.Timeout | undefined;
  const status = await new Promise<number>((resolve, reject) => {
    // No keep-alive: the collector could close an idle connection during the next batch, which would look like an outage.
    const options = { method: "POST", headers, signal, agent: false, rejectUnauthorized: true };
    const request = (target.protocol === "https:" ? httpsRequest : httpRequest)(target, options, (response) => {
      resolve(response.statusCode ?? 0);
      response.destroy();
    });
    request.on("error", (error) => {
      const why = signal.aborted ? "no answer before the daemon stopped" : messageOf(error) || systemCodeOf(error);
      reject(new Error(`The collector was not reached: ${why}.`));
    });
    // After a 101, Node closes the request with neither a response nor an error.
    request.on("close", () => reject(new Error("The collector ended the request without an answer.")));
    timer = setTimeout(() => request.destroy(new Error(`no answer in ${timeoutMs / 1000} s`)), timeoutMs);
    request.end(body);
  }).finally(() => clearTimeout(timer));
  if (status < 200 || status >= 300) throw new CollectorRefusal(status);
}
