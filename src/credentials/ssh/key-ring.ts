// All of the user's SSH keys: those in their agents, then those in files.
import { isAbsolute } from "node:path";
import { quote } from "shell-quote";
import type { BrokerSite, CredentialOwner } from "../broker.js";
import { Refusal } from "../keys/request-server.js";
import { withTimeout } from "../keys/time-limit.js";
import { askAgent, askWithKeyFile } from "./agent-client.js";
import { type Identity, LIST_REQUEST, parseIdentities, SIGN_RESPONSE } from "./agent-messages.js";
import type { KeyFile } from "./key-files.js";
import { expandPath, type SshConfig, valuesOf } from "./ssh-config.js";

const LIST_TIMEOUT_MS = 5000;
/** The user's agent may ask them to confirm, or to touch a key. sshd waits as long. */
const SIGN_TIMEOUT_MS = 120_000;

export interface Key extends Identity {
  /** Why it cannot sign. It is listed all the same, so that this is said only when a host or git wants it. */
  readonly obstacle?: string;
  sign(request: Buffer): Promise<Buffer>;
}

/** `IdentityAgent` overrides the variable in ssh, so it comes first. */
export function agentSocketsOf(config: SshConfig, owner: CredentialOwner): string[] {
  const configured = valuesOf(config, "identityagent").map((value) =>
    /^\$\w+$/.test(value) ? owner.env[value.slice(1)] : expandPath(value, owner),
  );
  return [...new Set([...configured, owner.env.SSH_AUTH_SOCK])].flatMap((path) =>
    path && isAbsolute(path) ? path : [],
  );
}

export class KeyRing {
  constructor(
    private readonly site: BrokerSite,
    private readonly agents: readonly string[],
    private readonly files: readonly KeyFile[],
  ) {}

  /** `binding` is the client's own message. The user's agent needs it for keys that are limited to some hosts. */
  async keys(binding: Buffer | undefined, signal: AbortSignal): Promise<Key[]> {
    const inAgents = await Promise.all(this.agents.map((path) => this.#keysInAgent(path, binding, signal)));
    const keys = [...inAgents.flat(), ...this.files.flatMap((file) => this.#keyInFile(file, signal))];
    return keys.filter((key, at) => keys.findIndex(({ blob }) => blob.equals(key.blob)) === at);
  }

  /** What the user has to do about the locked files that cannot even be listed. */
  unlistedAdvice(): string[] {
    return this.files.flatMap(({ path, identity }) => (identity ? [] : this.#unlockAdvice(path)));
  }

  async #keysInAgent(path: string, binding: Buffer | undefined, signal: AbortSignal): Promise<Key[]> {
    const ask = (request: Buffer, limitMs: number): Promise<Buffer> =>
      withTimeout(signal, limitMs, (limited) =>
        askAgent(this.site, path, binding ? [binding, request] : [request], limited),
      );
    try {
      const sign = async (request: Buffer): Promise<Buffer> => checked(await ask(request, SIGN_TIMEOUT_MS));
      return parseIdentities(await ask(LIST_REQUEST, LIST_TIMEOUT_MS)).map((identity) => ({ ...identity, sign }));
    } catch {
      // Some agents hang up on an extension that they do not know.
      return binding ? this.#keysInAgent(path, undefined, signal) : [];
    }
  }

  #keyInFile({ path, kind, identity }: KeyFile, signal: AbortSignal): Key[] {
    if (!identity || kind === "public") return [];
    const sign = async (request: Buffer): Promise<Buffer> =>
      checked(
        await withTimeout(signal, SIGN_TIMEOUT_MS, (limited) => askWithKeyFile(this.site, path, request, limited)),
      );
    return [{ ...identity, sign, obstacle: kind === "locked" ? this.#unlockAdvice(path) : undefined }];
  }

  #unlockAdvice(path: string): string {
    const start = `${path} has a passphrase, and no agent of the user's holds it. Ask the user to run \`ssh-add ${quote([path])}\` in a terminal of their own`;
    return this.agents.length > 0
      ? `${start}, where SSH_AUTH_SOCK is ${this.agents.join(" or ")}.`
      : `${start}, and to start this MCP client with that terminal's SSH_AUTH_SOCK or set IdentityAgent in ~/.ssh/config.`;
  }
}

function checked(reply: Buffer): Buffer {
  if (reply[0] === SIGN_RESPONSE) return reply;
  throw new Refusal("the user's own agent or security key would not sign. Ask the user to unlock or confirm it.");
}
