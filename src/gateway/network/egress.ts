import type { Logger } from "pino";
import { z } from "zod";
import type { Account } from "../../common/impersonation.js";
import type { Interception, TokenAnswer, TokenRequest } from "../../credentials/tokens/interception.js";
import type { ConnectionQuery, ConnectionVerdict, DaemonCalls, SandboxSettings } from "../../network/protocol.js";
import { type ProxyProcess, startProxy } from "../../network/proxy-process.js";

/** The daemon's side of one sandbox's calls from the proxy. */
export interface ProxiedSandbox {
  judge(attempt: number, query: ConnectionQuery): Promise<ConnectionVerdict>;
  cancel(attempt: number): void;
  mayPublish(pid: number, port: number): boolean;
  cutOff(query: ConnectionQuery, why: string): void;
  interception(query: ConnectionQuery): Promise<Interception | undefined>;
  token(attempt: number, pid: number, request: TokenRequest): Promise<TokenAnswer>;
  explain(sentence: string): void;
  /** The proxy has ended, and with it every attempt. */
  onProxyExit(): void;
}

// A service's user can make their own proxy send anything.
const pid = z.int().positive();
const port = z.int().min(0).max(65_535);
const host = z.string().regex(/^[\w.:-]{1,253}$/);
const flag = z.literal(true).optional();
const sentence = z.string().max(1000);
const query = z.object({
  pid,
  host,
  port,
  address: host.optional(),
  isAddressLocal: flag,
  isOwnServer: flag,
  isClosedPort: flag,
});

const tokenRequest = z.object({
  host,
  port,
  placeholder: sentence,
  isTls: z.boolean(),
  isDownload: z.boolean(),
  username: sentence.optional(),
  repository: sentence.optional(),
});

interface UserProxy {
  readonly process: ProxyProcess;
  readonly sandboxes: Map<number, ProxiedSandbox>;
}

function callsFor(sandboxes: UserProxy["sandboxes"]): DaemonCalls {
  return {
    judge: async (id, attempt, given) =>
      (await sandboxes.get(id)?.judge(attempt, query.parse(given))) ?? { isAllowed: false },
    cancel: (id, attempt) => sandboxes.get(id)?.cancel(attempt),
    mayPublish: (id, process, number) => !!sandboxes.get(id)?.mayPublish(pid.parse(process), port.parse(number)),
    cutOff: (id, given, why) => sandboxes.get(id)?.cutOff(query.parse(given), sentence.parse(why)),
    interception: async (id, given) => sandboxes.get(id)?.interception(query.parse(given)),
    token: async (id, attempt, process, request) =>
      (await sandboxes.get(id)?.token(attempt, pid.parse(process), tokenRequest.parse(request))) ?? {
        refusal: "Its sandbox has ended.",
      },
    explain: (id, text) => sandboxes.get(id)?.explain(sentence.parse(text)),
  };
}

/** The egress proxies, one for each OS user. Each starts when a sandbox first needs it. */
export class Egress {
  readonly #proxies = new Map<number | undefined, UserProxy>();
  #lastId = 0;

  constructor(private readonly logger: Logger) {}

  /** `ready` resolves once the proxy listens for the sandbox's supervisor. */
  open(
    account: Account | undefined,
    sandbox: ProxiedSandbox,
    settings: SandboxSettings,
  ): { ready: Promise<void>; close(): void } {
    const { process, sandboxes } = this.#proxies.get(account?.uid) ?? this.#start(account);
    const id = ++this.#lastId;
    sandboxes.set(id, sandbox);
    const close = (): void => {
      if (sandboxes.delete(id) && !process.$closed) void process.close(id);
    };
    return { ready: process.open(id, settings), close };
  }

  close(): void {
    for (const { process } of this.#proxies.values()) process.$close();
  }

  #start(account: Account | undefined): UserProxy {
    const sandboxes: UserProxy["sandboxes"] = new Map();
    const process = startProxy(account, callsFor(sandboxes), (why) => {
      this.#proxies.delete(account?.uid);
      this.logger.error({ user: account?.name, why }, "the egress proxy has ended, and starts again when it is needed");
      for (const sandbox of sandboxes.values()) sandbox.onProxyExit();
    });
    const proxy = { process, sandboxes };
    this.#proxies.set(account?.uid, proxy);
    return proxy;
  }
}
