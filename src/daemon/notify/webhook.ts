import { once } from "node:events";
import { request as httpRequest, type IncomingMessage } from "node:http";
import { request as httpsRequest } from "node:https";
import { systemCodeOf } from "../../common/errors.js";
import { VERSION } from "../../common/package-info.js";

const TIMEOUT_MS = 5000;

/**
 * One request format suits both Slack and ntfy: Slack reads the body, and the headers make ntfy use the body's `text`.
 * The URL is a secret and a response may quote it, so errors contain neither.
 */
export async function postWebhook(
  url: string,
  text: string,
  link: string | undefined,
  stop: AbortSignal,
): Promise<void> {
  const body = JSON.stringify({ text, mrkdwn: false, unfurl_links: false, unfurl_media: false });
  const headers = {
    "content-type": "application/json",
    "content-length": Buffer.byteLength(body),
    "user-agent": `ptygate/${VERSION}`,
    "x-template": "yes",
    "x-title": "ptygate",
    "x-message": "{{.text}}",
    ...(link && { "x-click": new URL(link).href }),
  };
  const target = new URL(url);
  const timeout = AbortSignal.timeout(TIMEOUT_MS);
  let status: number;
  try {
    const options = { method: "POST", headers, agent: false, signal: AbortSignal.any([stop, timeout]) };
    const request = (target.protocol === "https:" ? httpsRequest : httpRequest)(target, options);
    const [response]: IncomingMessage[] = await once(request.on("error", () => undefined).end(body), "response");
    status = response?.statusCode ?? 0;
    response?.destroy();
  } catch (error) {
    const why = timeout.aborted ? `no answer in ${TIMEOUT_MS / 1000} s` : (systemCodeOf(error) ?? "an error");
    throw new Error(`${target.host} was not reached: ${why}.`);
  }
  if (status < 200 || status >= 300) throw new Error(`${target.host} answered ${status}.`);
}
