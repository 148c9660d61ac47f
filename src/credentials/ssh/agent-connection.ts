// Decides on the requests of one connection to the sandbox's agent socket.
import { ellipsize } from "../../common/text/format.js";
import { printable } from "../../common/text/printable.js";
import type { CredentialUse } from "../../policy/request.js";
import type { BrokerSite } from "../broker.js";
import { type Peer, Refusal } from "../keys/request-server.js";
import { identitiesAnswer, parseAgentRequest, type SessionBinding, type Signed, SUCCESS } from "./agent-messages.js";
import { fingerprintOf, type HostKey, parseHostKey } from "./host-key.js";
import type { Key, KeyRing } from "./key-ring.js";
import { loginTarget } from "./login-target.js";
import type { SshConfig } from "./ssh-config.js";

/** Other namespaces sign releases and prove identities, which an approval for commits does not cover. */
const GIT_NAMESPACE = "git";

export interface AgentContext {
  readonly site: BrokerSite;
  readonly config: SshConfig;
  readonly ring: KeyRing;
  /** The socket's path in the sandbox. */
  readonly socket: string;
}

interface Session extends SessionBinding {
  readonly key: HostKey;
  readonly message: Buffer;
}

export class AgentConnection {
  #session: Session | undefined;
  /** After a refused binding, the requests may come from another machine. */
  #bindingRefusal: unknown;

  constructor(
    private readonly context: AgentContext,
    private readonly peer: Peer,
  ) {}

  async answer(message: Buffer): Promise<Buffer> {
    if (this.#bindingRefusal) throw this.#bindingRefusal;
    const request = parseAgentRequest(message);
    switch (request.type) {
      case "list":
        return this.#list();
      case "bind":
        return this.#bind(request, message);
      case "sign":
        return this.#sign(request.key, request.signed, message);
      case "other":
        throw new Refusal("it only lists keys, logs in and signs for git. Keys cannot be added, removed or locked.");
    }
  }

  #keys(): Promise<Key[]> {
    return this.context.ring.keys(this.#session?.message, this.peer.signal);
  }

  async #list(): Promise<Buffer> {
    const keys = await this.#keys();
    if (keys.length === 0) {
      const [advice = "The user's SSH agent has no keys, or is not running. Ask the user to run `ssh-add`."] =
        this.context.ring.unlistedAdvice();
      this.context.site.explain(advice);
    }
    return identitiesAnswer(keys);
  }

  #bind(binding: SessionBinding, message: Buffer): Buffer {
    try {
      if (binding.isForwarding || this.#session) {
        throw new Refusal("the agent cannot be forwarded. To reach a host through another, use `ssh -J`.");
      }
      const key = parseHostKey(binding.hostKey);
      if (!key.hasSigned(binding.sessionId, binding.signature)) throw new Refusal("the host's signature is wrong.");
      this.#session = { ...binding, key, message };
      return SUCCESS;
    } catch (error) {
      this.#bindingRefusal = error;
      throw error;
    }
  }

  async #sign(blob: Buffer, signed: Signed, message: Buffer): Promise<Buffer> {
    if (signed.kind === "other") throw new Refusal("it signs only SSH logins, and commits and tags for git.");
    const key = (await this.#keys()).find((one) => one.blob.equals(blob));
    if (!key) throw new Refusal(`the user has no key ${fingerprintOf(blob)}. \`ssh-add -l\` lists their keys.`);
    if (key.obstacle) throw new Refusal(key.obstacle);
    const pid = await this.peer.pid();
    const use = signed.kind === "login" ? this.#loginUse(signed, pid) : signingUse(signed.namespace, key);
    if (await this.context.site.authorize(pid, use, this.peer.signal)) return key.sign(message);
    const what = use.type === "ssh" ? `logging in to ${use.host}` : `signing with ${fingerprintOf(blob)}`;
    throw new Refusal(`${what} was not approved.`);
  }

  #loginUse({ sessionId, hostKey }: Signed & { kind: "login" }, pid: number | undefined): CredentialUse {
    const { site, config, socket } = this.context;
    const session = this.#session;
    if (!session) {
      throw new Refusal("the program did not prove which host it logs in to. Use ssh from OpenSSH 8.9 or later.");
    }
    if (!sessionId.equals(session.sessionId) || (hostKey && !hostKey.equals(session.hostKey))) {
      throw new Refusal("the login is for another host than the one that the program named.");
    }
    const use = loginTarget(site, config, session.key, { pid, socket });
    // Anyone can make a host key and sign another host's session id with it. Only a hostbound login is useless there.
    if (use.hostKey && !hostKey) {
      throw new Refusal(
        `the user's known_hosts does not have the key of ${use.host}, and that server cannot tie a login to its key. Ask the user to connect once with \`ssh -p ${use.port} ${use.host}\` in a terminal of their own.`,
      );
    }
    return use;
  }
}

function signingUse(namespace: string, { blob, comment }: Key): CredentialUse {
  if (namespace === GIT_NAMESPACE) return { type: "sign", format: "ssh", key: fingerprintOf(blob), label: comment };
  throw new Refusal(
    `it signs only for git, and not in the namespace "${printable(ellipsize(namespace, 40))}". Ask the user to sign this.`,
  );
}
