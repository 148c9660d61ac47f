// A sandbox's tokens: which connections may need one, and whether a request gets it.

import { basename } from "node:path";
import { formatHost, hostMatcher, portsOf } from "../../policy/network/host-pattern.js";
import type { Destination } from "../../policy/request.js";
import type { BrokerSite } from "../broker.js";
import type { Notice } from "./file-copies.js";
import {
  type Interception,
  secretOf,
  type TokenAnswer,
  type TokenConnection,
  type TokenRequest,
  type TokenSupply,
} from "./interception.js";
import { HTTPS_PORT, LoginError, type Token } from "./token.js";
import type { Trust } from "./trust/sandbox-trust.js";

type Matcher = (destination: Destination) => boolean;

interface Entry {
  readonly token: Token;
  readonly isTlsHost: Matcher;
  readonly isPlainHost: Matcher;
  readonly isExcepted: Matcher;
}

export class TokenTable implements TokenSupply {
  readonly #entries: readonly Entry[];
  readonly #builtIns = new Map<string, Promise<readonly Destination[]>>();
  #notices: readonly Notice[];

  /** Of two tokens with the same placeholder and host, the first counts. */
  constructor(
    private readonly site: BrokerSite,
    tokens: readonly Token[],
    notices: readonly Notice[],
    /** Without tokens, no CA is made. */
    private readonly trust: Trust | undefined,
  ) {
    this.#notices = notices;
    this.#entries = tokens.map((token) => {
      const { hosts, plainHosts = [], exceptHosts = [] } = token.scope;
      return {
        token,
        isTlsHost: hostMatcher(hosts),
        isPlainHost: hostMatcher(plainHosts),
        isExcepted: hostMatcher(exceptHosts),
      };
    });
  }

  /** Those that an open network diverts to the proxy. */
  get ports(): number[] {
    const patterns = this.#entries.flatMap(({ token: { scope } }) => [
      ...scope.hosts,
      ...(scope.plainHosts ?? []),
      ...(scope.builtIn ? ["*"] : []),
    ]);
    return [...new Set(patterns.flatMap((pattern) => portsOf(pattern) ?? HTTPS_PORT))];
  }

  async interceptionFor(connection: TokenConnection): Promise<Interception | undefined> {
    this.#giveNotices(connection.argv.join(" "));
    const program = basename(connection.file);
    const placeholdersOver = async (isTls: boolean): Promise<string[]> => {
      const tokens = await this.#tokensFor(connection, isTls);
      const used = tokens.filter(({ scope }) => scope.programs?.test(program) ?? true);
      return [...new Set(used.map(({ placeholder }) => placeholder))];
    };
    const [placeholders, plainPlaceholders] = [await placeholdersOver(true), await placeholdersOver(false)];
    if (placeholders.length + plainPlaceholders.length === 0 || !this.trust) return undefined;
    return { ...this.trust.files(), placeholders, plainPlaceholders };
  }

  async release(pid: number | undefined, request: TokenRequest, signal: AbortSignal): Promise<TokenAnswer> {
    const { host, port, isTls, isDownload, placeholder } = request;
    const token = (await this.#tokensFor(request, isTls)).find((one) => one.placeholder === placeholder);
    if (!token || (token.basis === "policy" && !this.#isStillListed(token, request)))
      return { refusal: "That token is not for this host." };
    const { name } = token;
    const basis = token.basis === "download" && !isDownload ? undefined : token.basis;
    if (!(await this.site.authorize(pid, { type: "token", name, host, port, ...(basis && { basis }) }, signal)))
      return { refusal: `The use of the user's ${name} token was not allowed.` };
    let refusal = `The user has no ${name} login for ${formatHost({ host, port })}, and can sign in outside the sandbox.`;
    const login = await token.login(request).catch((error) => {
      if (!(error instanceof LoginError)) throw error;
      refusal = error.message;
    });
    if (!login) {
      this.site.explain(refusal);
      return { refusal };
    }
    this.site.mask(secretOf(login));
    return login;
  }

  async #tokensFor(destination: Destination, isTls: boolean): Promise<Token[]> {
    const tokens: Token[] = [];
    for (const { token, isTlsHost, isPlainHost, isExcepted } of this.#entries) {
      if (isExcepted(destination)) continue;
      const { builtIn } = token.scope;
      const defaults = isTls && builtIn && destination.port === HTTPS_PORT ? await this.#builtIn(builtIn) : [];
      const isDefault = defaults.some(({ host, port }) => host === destination.host && port === destination.port);
      if (isDefault || (isTls ? isTlsHost : isPlainHost)(destination)) tokens.push(token);
    }
    return tokens;
  }

  /** A terminal outlives an edit of the policy. */
  #isStillListed({ name }: Token, destination: Destination): boolean {
    return this.site.owner.policy.credentials.some((one) => one.name === name && hostMatcher(one.hosts)(destination));
  }

  #builtIn(program: "npm" | "yarn"): Promise<readonly Destination[]> {
    const known = this.#builtIns.get(program) ?? this.site.builtInRegistry(program);
    this.#builtIns.set(program, known);
    return known;
  }

  #giveNotices(commandLine: string): void {
    const due = this.#notices.filter(({ readers }) => readers.test(commandLine));
    for (const { sentence } of due) this.site.explain(sentence);
    this.#notices = this.#notices.filter((notice) => !due.includes(notice));
  }
}
