// The SSH agent protocol (draft-miller-ssh-agent), with the additions in OpenSSH's PROTOCOL.agent and PROTOCOL.sshsig.
import { malformed, strings, uint32, WireReader } from "./wire.js";

/** OpenSSH's own limit. */
export const MAX_MESSAGE_BYTES: number = 256 * 1024;

const REQUEST_IDENTITIES = 11;
const IDENTITIES_ANSWER = 12;
const SIGN_REQUEST = 13;
export const SIGN_RESPONSE = 14;
const EXTENSION = 27;
const USERAUTH_REQUEST = 50;

export const FAILURE: Buffer = Buffer.of(5);
export const SUCCESS: Buffer = Buffer.of(6);
export const LIST_REQUEST: Buffer = Buffer.of(REQUEST_IDENTITIES);

const SSHSIG = "SSHSIG";
const HOSTBOUND = "publickey-hostbound-v00@openssh.com";
const DIGEST_BYTES: Readonly<Record<string, number>> = { sha256: 32, sha512: 64 };

export interface Identity {
  readonly blob: Buffer;
  readonly comment: string;
}

export interface SessionBinding {
  readonly hostKey: Buffer;
  readonly sessionId: Buffer;
  readonly signature: Buffer;
  readonly isForwarding: boolean;
}

/** What the data of a request to sign is. */
export type Signed =
  | { readonly kind: "login"; readonly sessionId: Buffer; readonly hostKey?: Buffer }
  | { readonly kind: "sshsig"; readonly namespace: string }
  | { readonly kind: "other" };

export type AgentRequest =
  | { readonly type: "list" }
  | ({ readonly type: "bind" } & SessionBinding)
  | { readonly type: "sign"; readonly key: Buffer; readonly signed: Signed }
  | { readonly type: "other" };

function readSshsig(reader: WireReader): Signed {
  reader.take(SSHSIG.length);
  const namespace = reader.text();
  const reserved = reader.string();
  const digestBytes = DIGEST_BYTES[reader.text()];
  if (reserved.length > 0 || reader.string().length !== digestBytes) throw malformed();
  return { kind: "sshsig", namespace };
}

/** RFC 4252, section 7. */
function readLogin(reader: WireReader): Signed {
  const sessionId = reader.string();
  if (reader.byte() !== USERAUTH_REQUEST) throw malformed();
  const [_user, service, method] = [reader.string(), reader.text(), reader.text()];
  if (service !== "ssh-connection" || !["publickey", HOSTBOUND].includes(method) || reader.byte() !== 1) {
    throw malformed();
  }
  const [_algorithm, _key] = [reader.string(), reader.string()];
  return { kind: "login", sessionId, hostKey: method === HOSTBOUND ? reader.string() : undefined };
}

function parseSigned(data: Buffer): Signed {
  const reader = new WireReader(data);
  try {
    const signed = data.toString("latin1", 0, SSHSIG.length) === SSHSIG ? readSshsig(reader) : readLogin(reader);
    reader.end();
    return signed;
  } catch {
    return { kind: "other" };
  }
}

function readRequest(reader: WireReader): AgentRequest {
  const type = reader.byte();
  if (type === REQUEST_IDENTITIES) return { type: "list" };
  if (type === SIGN_REQUEST) {
    const [key, data, _flags] = [reader.string(), reader.string(), reader.uint32()];
    return { type: "sign", key, signed: parseSigned(data) };
  }
  if (type !== EXTENSION || reader.text() !== "session-bind@openssh.com") return { type: "other" };
  const [hostKey, sessionId, signature] = [reader.string(), reader.string(), reader.string()];
  return { type: "bind", hostKey, sessionId, signature, isForwarding: reader.byte() !== 0 };
}

export function parseAgentRequest(message: Buffer): AgentRequest {
  const reader = new WireReader(message);
  const request = readRequest(reader);
  if (request.type !== "other") reader.end();
  return request;
}

export function parseIdentities(message: Buffer): Identity[] {
  const reader = new WireReader(message);
  if (reader.byte() !== IDENTITIES_ANSWER) throw malformed();
  const identities: Identity[] = [];
  for (let left = reader.uint32(); left > 0; left--) identities.push({ blob: reader.string(), comment: reader.text() });
  return identities;
}

export const identitiesAnswer = (identities: readonly Identity[]): Buffer =>
  Buffer.concat([
    Buffer.of(IDENTITIES_ANSWER),
    uint32(identities.length),
    ...identities.map(({ blob, comment }) => strings(blob, comment)),
  ]);
