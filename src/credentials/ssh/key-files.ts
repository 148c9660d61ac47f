// Finds the user's key files and their public halves. Only OpenSSH uses the private halves.
import { createPublicKey } from "node:crypto";
import { isAbsolute, join } from "node:path";
import { tryOrUndefined } from "../../common/errors.js";
import { expandHome } from "../../common/locations.js";
import { entriesIn } from "../../sandbox/disk.js";
import type { BrokerSite } from "../broker.js";
import type { GitSetting } from "../keys/git-settings.js";
import { readUserFile } from "../keys/user-files.js";
import type { Identity } from "./agent-messages.js";
import { CURVES } from "./host-key.js";
import { expandGlob, pathsOf, type SshConfig } from "./ssh-config.js";
import { strings, WireReader } from "./wire.js";

/** A 16,384-bit RSA key has 13 KB. */
const MAX_KEY_BYTES = 32 * 1024;
const MAX_FILES = 512;

/** In the order in which ssh tries them. */
const DEFAULT_NAMES = ["id_rsa", "id_ecdsa", "id_ecdsa_sk", "id_ed25519", "id_ed25519_sk"];

const OPENSSH_MAGIC = "openssh-key-v1\0";

export interface KeyFile {
  readonly path: string;
  /** `public`: the file has only the public half, and names a key in an agent. `locked`: it needs a passphrase. */
  readonly kind: "private" | "locked" | "public";
  /** Absent for a locked PEM file that has no `.pub`. */
  readonly identity?: Identity;
}

export const publicKeyLine = ({ blob, comment }: Identity): string =>
  `${new WireReader(blob).text()} ${blob.toString("base64")} ${comment}\n`;

function parsePublicKey(text: string): Identity | undefined {
  const [, type, base64 = "", comment = ""] = /^\s*([\w@.-]+)[ \t]+([\w+/=]+)[ \t]*(.*)/.exec(text) ?? [];
  const blob = Buffer.from(base64, "base64");
  return type && tryOrUndefined(() => new WireReader(blob).text()) === type ? { blob, comment } : undefined;
}

/** OpenSSH's PROTOCOL.key, whose header has the public key in the clear. */
function readHeader(base64: string): { blob: Buffer; isLocked: boolean } | undefined {
  const reader = new WireReader(Buffer.from(base64, "base64"));
  if (reader.take(OPENSSH_MAGIC.length).toString() !== OPENSSH_MAGIC) return undefined;
  const [cipher, _kdf, _options, _count] = [reader.text(), reader.string(), reader.string(), reader.uint32()];
  const blob = reader.string();
  return /^[\w@.-]+$/.test(new WireReader(blob).text()) ? { blob, isLocked: cipher !== "none" } : undefined;
}

function publicHalfOfPem(text: string): Buffer | undefined {
  const { kty, crv, e, n, x, y } = createPublicKey(text).export({ format: "jwk" });
  const bytes = (value = ""): Buffer => Buffer.from(value, "base64url");
  const mpint = (value: Buffer): Buffer => (value.readInt8() < 0 ? Buffer.concat([Buffer.of(0), value]) : value);
  if (kty === "RSA") return strings("ssh-rsa", mpint(bytes(e)), mpint(bytes(n)));
  if (crv === "Ed25519") return strings("ssh-ed25519", bytes(x));
  const name = CURVES.find((curve) => curve.crv === crv)?.name;
  return name ? strings(`ecdsa-sha2-${name}`, name, Buffer.concat([Buffer.of(4), bytes(x), bytes(y)])) : undefined;
}

/** `readPub` gives the text of the `.pub` beside it. */
export function parseKeyFile(path: string, text: string, readPub: () => string): KeyFile | undefined {
  const [, format, body = ""] = /-----BEGIN ([A-Z]+ )?PRIVATE KEY-----([^-]*)/.exec(text) ?? [];
  if (!text.includes("PRIVATE KEY-----")) {
    const identity = parsePublicKey(text);
    return identity && { path, kind: "public", identity };
  }
  const beside = parsePublicKey(readPub());
  const header = format === "OPENSSH " ? tryOrUndefined(() => readHeader(body)) : undefined;
  if (format === "OPENSSH " && !header) return undefined;
  const isLocked = header?.isLocked ?? /^Proc-Type: 4,ENCRYPTED|BEGIN ENCRYPTED /m.test(text);
  const blob = header?.blob ?? beside?.blob ?? (isLocked ? undefined : tryOrUndefined(() => publicHalfOfPem(text)));
  if (!blob && !isLocked) return undefined;
  const comment = (blob && beside?.blob.equals(blob) && beside.comment) || path.replace(/\s/g, " ");
  return { path, kind: isLocked ? "locked" : "private", identity: blob && { blob, comment } };
}

function filesIn(folder: string, depth: number): string[] {
  return (entriesIn(folder) ?? []).slice(0, MAX_FILES).flatMap((entry) => {
    const path = join(folder, entry.name);
    if (entry.isDirectory()) return depth > 0 ? filesIn(path, depth - 1) : [];
    return /\.pub$|^(known_hosts|authorized_keys|config$)/.test(entry.name) ? [] : [path];
  });
}

/**
 * ssh tries the keys that it was told to use in the order of the agent's list. So those that only `-i` can name come
 * first, as on its command line, then the configured ones, then the defaults.
 */
export function findKeyFiles(site: BrokerSite, config: SshConfig, git: readonly GitSetting[]): KeyFile[] {
  const { owner } = site;
  const folder = join(owner.home, ".ssh");
  const named = [
    ...pathsOf(config, owner, "identityfile").flatMap((path) =>
      path.includes("%") ? expandGlob(path.replace(/%./g, "*")) : [path],
    ),
    ...git.flatMap(({ name, value }) => (name === "user.signingkey" ? [expandHome(value, owner.home)] : [])),
  ]
    .filter(isAbsolute)
    .flatMap((path) => [path, path.replace(/\.pub$/, "")]);
  const found = filesIn(folder, 1);
  const expected = [...named, ...DEFAULT_NAMES.map((name) => join(folder, name)).filter((one) => found.includes(one))];
  const read = (path: string): string => readUserFile(site, path, MAX_KEY_BYTES)?.toString() ?? "";
  return [...new Set([...found.filter((path) => !expected.includes(path)).slice(0, MAX_FILES), ...expected])]
    .flatMap((path) => parseKeyFile(path, read(path), () => read(`${path}.pub`)) ?? [])
    .filter(({ kind, path }) => kind !== "public" || named.includes(path));
}
