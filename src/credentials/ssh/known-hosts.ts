// The known_hosts format of sshd(8).
import { createHmac } from "node:crypto";
import type { Destination } from "../../policy/request.js";
import type { HostKey } from "./host-key.js";
import { isPlainName, matchesHost, matchesPattern } from "./patterns.js";

export const SSH_PORT = 22;

interface Entry {
  readonly marker: string | undefined;
  readonly names: string;
  /** In base64. */
  readonly key: string;
}

export function parseKnownHosts(text: string): Entry[] {
  return text.split("\n").flatMap((line) => {
    const fields = line.trim().split(/[ \t]+/);
    const marker = fields[0]?.startsWith("@") ? fields.shift() : undefined;
    const [names = "#", _type, key] = fields;
    return key && !names.startsWith("#") ? [{ marker, names, key }] : [];
  });
}

function isFor({ names }: Entry, name: string): boolean {
  if (!names.startsWith("|1|")) return matchesHost(name, names.split(","));
  const [salt = "", hash] = names.slice("|1|".length).split("|");
  return createHmac("sha1", Buffer.from(salt, "base64")).update(name).digest("base64") === hash;
}

/** What the user's and the system's files say about one host key. */
export class KnownKey {
  readonly isRevoked: boolean;
  /** Whether it is trusted for any host at all. */
  readonly isListed: boolean;
  readonly #plain: readonly Entry[];
  readonly #authorities: readonly Entry[];

  constructor(
    private readonly entries: readonly Entry[],
    private readonly key: HostKey,
  ) {
    const [plain, authority] = [key.blob, key.certificate?.authority].map((blob) => blob?.toString("base64"));
    const find = (marker: string | undefined, text: string | undefined): Entry[] =>
      entries.filter((entry) => entry.marker === marker && entry.key === text);
    this.isRevoked = find("@revoked", plain).length + find("@revoked", authority).length > 0;
    this.#plain = find(undefined, plain);
    this.#authorities = find("@cert-authority", authority);
    this.isListed = this.#plain.length + this.#authorities.length > 0;
  }

  /** As in ssh, an alias has no port, and the plain name serves for a port that has no entry of its own. */
  belongsTo({ host, port }: Destination, alias?: string): boolean {
    if (alias !== undefined || port === SSH_PORT) return this.#isListedAs(alias ?? host, alias ?? host);
    const name = `[${host}]:${port}`;
    if (this.#isListedAs(name, host)) return true;
    return this.#isListedAs(host, host) && !this.entries.some((entry) => !entry.marker && isFor(entry, name));
  }

  /** The hosts that are spelled out beside the key. */
  namedHosts(): Destination[] {
    return this.#plain
      .flatMap(({ names }) => names.toLowerCase().split(",").filter(isPlainName))
      .map((name) => {
        const [, host = name, port = SSH_PORT] = /^\[(.+)\]:(\d+)$/.exec(name) ?? [];
        return { host, port: Number(port) };
      });
  }

  #isListedAs(name: string, principal: string): boolean {
    if (this.#plain.some((entry) => isFor(entry, name))) return true;
    const principals = this.key.certificate?.principals ?? [];
    const isCertified = principals.length === 0 || principals.some((one) => matchesPattern(principal, one));
    return isCertified && this.#authorities.some((entry) => isFor(entry, name));
  }
}
