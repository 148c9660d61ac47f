// Turns a request's placeholders into tokens.
import { tryOrUndefined } from "../../common/errors.js";
import { GIT_PLACEHOLDER, hostOf, type Login, secretOf } from "../../credentials/tokens/interception.js";
import { type Headers, valuesOf } from "./headers.js";
import { Refusal } from "./refusal.js";
import { withReadableCodings } from "./response-mask.js";
import type { TokenTunnel } from "./tunnel.js";

export interface RequestHead {
  readonly method: string;
  readonly target: string;
  readonly headers: Headers;
}

/** A host may store or show any other header, such as `User-Agent`, just like a URL or a body. */
const CREDENTIAL_HEADER = /auth|token|key|secret|passw|credential|cookie/i;
const STORED_HEADER = /-meta-|idempotency|^proxy-|^sec-/i;

const AUDIT_PATH = /^[^?]*\/-\/npm\/v1\/security\/(?:audits(?:\/quick)?|advisories\/bulk)$/;
const REPOSITORY = /^\/([^?]*?\.git(?=\/)|[^?]*?(?=\/info\/(?:refs|lfs)|\/git-(?:upload|receive)-pack))/;

function isDownload({ method, target, headers }: RequestHead): boolean {
  const query = new URLSearchParams(target.slice(target.indexOf("?") + 1));
  if (headers.some(([name]) => /^x-(?:http-)?method/i.test(name)) || query.has("_method")) return false;
  return (
    method === "GET" || method === "HEAD" || (method === "POST" && AUDIT_PATH.test(target) && !/[#;]/.test(target))
  );
}

/** One address can serve many sites, and `Host` or an absolute target would choose another. */
function assertSameSite({ host, port }: TokenTunnel, { target, headers }: RequestHead): void {
  const named = [...valuesOf(headers, "host"), ...valuesOf(headers, ":authority")];
  const isSame = (value: string): boolean => {
    const url = /^[\w.:[\]-]+$/.test(value) ? tryOrUndefined(() => new URL(`http://${value}`)) : undefined;
    return !!url && hostOf(url) === host && Number(/:(\d+)$/.exec(value)?.[1] ?? port) === port;
  };
  if (named.length === 0 || !named.every(isSame) || !/^(?:\/|\*$)/.test(target))
    throw new Refusal(421, `This connection is to ${host}, but the request names another host.`);
}

/** The headers to send to the host. Throws a `Refusal`. */
export async function withTokens(tunnel: TokenTunnel, isTls: boolean, head: RequestHead): Promise<Headers> {
  assertSameSite(tunnel, head);
  const { host, port, interception, leases } = tunnel;
  const placeholders = isTls ? interception.placeholders : interception.plainPlaceholders;
  const sent = leases.sentTo(host);

  async function loginFor(placeholder: string, username?: string): Promise<Login> {
    const details =
      placeholder === GIT_PLACEHOLDER
        ? { isDownload: false, username, repository: REPOSITORY.exec(head.target)?.[1] }
        : { isDownload: isDownload(head) };
    const request = { host, port, isTls, placeholder, ...details };
    const answer = await leases.answer(tunnel, request);
    if ("refusal" in answer) throw new Refusal(403, `The request to ${host} was not sent. ${answer.refusal}`);
    sent.add(secretOf(answer));
    return answer;
  }

  async function swappedBasic(encoded: string): Promise<string> {
    const pair = Buffer.from(encoded, "base64").toString();
    const [, username = pair, password = ""] = /^([^:]*):(.*)$/s.exec(pair) ?? [];
    const placeholder = [password, username].find((part) => placeholders.includes(part));
    if (!placeholder) return encoded;
    const login = await loginFor(placeholder, username);
    const parts = placeholder === password ? [login.username ?? username, login.value] : [login.value, password];
    const real = Buffer.from(parts.join(":")).toString("base64");
    if (!sent.addBasic(real, encoded, secretOf(login)))
      throw new Refusal(403, `The password for ${host} has been sent with too many user names. Open a new terminal.`);
    return real;
  }

  async function swapped(name: string, value: string): Promise<string> {
    if (!CREDENTIAL_HEADER.test(name) || STORED_HEADER.test(name)) return value;
    const [, scheme, encoded] = /^(basic +)([a-z\d+/]+=*)$/i.exec(value) ?? [];
    if (scheme && encoded) return scheme + (await swappedBasic(encoded));
    let result = value;
    for (const placeholder of placeholders.filter((one) => one !== GIT_PLACEHOLDER && value.includes(one))) {
      const token = Buffer.from((await loginFor(placeholder)).value).toString("latin1");
      if (/[^\t -~\x80-\xff]/.test(token)) throw new Refusal(403, `The token for ${host} has a control character.`);
      result = result.replace(placeholder, () => token);
    }
    return result;
  }

  const headers: [string, string][] = [];
  for (const [name, value] of withReadableCodings(head.headers)) headers.push([name, await swapped(name, value)]);
  return headers;
}
