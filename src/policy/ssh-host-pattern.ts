import { wordGlob } from "../shell/word-glob.js";
import type { Remote } from "./request.js";

/** `[USER@]HOST[:PORT]`. A user name may itself contain an `@`. */
export const HOST_ENTRY = /^(?:([\w.*?@$+-]+)@)?(?:\[([\w:.%*?]*:[\w:.%*?]*)\]|([\w.*?-]+))(?::([\d*?]{1,5}))?$/;

/** ssh's defaults are not known here, so an entry with a user or port matches only a call that gives it. */
export function coversHost(entry: string, remote: Extract<Remote, { kind: "ssh" }>): boolean {
  const [, user, address, name, port] = HOST_ENTRY.exec(entry) ?? [];
  const fits = (glob: string | undefined, given: string | number | undefined): boolean =>
    glob === undefined || glob === "*" || (given !== undefined && wordGlob([glob]).test(String(given)));
  const host = (address ?? name)?.toLowerCase();
  const given = remote.host.replace(/^\[(.*)\]$/, "$1").toLowerCase();
  return host !== undefined && fits(host, given) && fits(user, remote.user) && fits(port, remote.port);
}

/** Parses `[USER@]HOST[:PORT]`. Undefined if it is malformed or has wildcards. */
export function parseHost(text: string): Remote | undefined {
  const [, user, address, name, port] = (/[*?]/.test(text) ? null : HOST_ENTRY.exec(text)) ?? [];
  const host = address ?? name;
  return host ? { kind: "ssh", host, ...(user && { user }), ...(port && { port: Number(port) }) } : undefined;
}
