// What git asks of `gpg.program`, as the sandbox's script passes it on.
import { Refusal } from "../keys/request-server.js";

/** An RSA signature has under 2 KB. */
const MAX_SIGNATURE_BYTES = 32 * 1024;
const MAX_ARGUMENTS = 16;

const ID = "(?:[0-9a-f]{40}|[0-9a-f]{64})";
/** The headers of a commit, a tag and a push certificate. */
const GIT_OBJECT = new RegExp(
  `^(?:tree ${ID}\n(?:parent ${ID}\n)*author [^\n]*\ncommitter |object ${ID}\ntype [a-z]+\ntag [^\n]+\ntagger |certificate version 0\\.1\npusher )`,
);

export type GitRequest =
  | { readonly type: "sign"; readonly signer: string; readonly payload: Buffer }
  | { readonly type: "verify"; readonly signature: string; readonly payload: Buffer };

/** The message has the number of arguments and each argument, all ended by NUL, and then the standard input. */
function split(message: Buffer): { args: string[]; payload: Buffer } {
  let offset = 0;
  function field(): string {
    const end = message.indexOf(0, offset);
    if (end < 0 || end - offset > MAX_SIGNATURE_BYTES) throw new Refusal("a message is malformed.");
    const text = message.toString("utf8", offset, end);
    offset = end + 1;
    return text;
  }
  const count = Number(field());
  if (!(count >= 0 && count <= MAX_ARGUMENTS)) throw new Refusal("a message is malformed.");
  const args = Array.from({ length: count }, field);
  return { args, payload: message.subarray(offset) };
}

/** The first argument is the content of the file after `--verify`. No other reaches gpg, apart from the signer. */
export function parseGitRequest(message: Buffer): GitRequest {
  const { args, payload } = split(message);
  const [signature = "", ...words] = args;
  if (words.includes("--verify") && /^-----BEGIN PGP (SIGNATURE|MESSAGE)-----\r?\n/.test(signature)) {
    return { type: "verify", signature, payload };
  }
  const [status, mode, signer] = words;
  if (words.length !== 3 || status !== "--status-fd=2" || mode !== "-bsau" || !signer) {
    throw new Refusal("it only signs and verifies for git. It cannot export a key or decrypt.");
  }
  if (!GIT_OBJECT.test(payload.toString("latin1"))) {
    throw new Refusal("it signs only git's commits, tags and pushes. Ask the user to sign this.");
  }
  return { type: "sign", signer, payload };
}

export interface GpgResult {
  readonly code: number;
  readonly stdout: Buffer;
  readonly stderr: Buffer;
}

/** For the supervisor's `call` mode: the exit code, the length of the standard output, and both outputs. */
export function encodeResult({ code, stdout, stderr }: GpgResult): Buffer {
  const header = Buffer.alloc(5, code);
  header.writeUInt32BE(stdout.length, 1);
  return Buffer.concat([header, stdout, stderr]);
}
