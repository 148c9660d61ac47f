import type { ServerResponse } from "node:http";
import { GateError } from "../../common/errors.js";
import type { Bearer } from "../../identity/bearer.js";
import { HttpEndpoint } from "../../mcp/http/endpoint.js";
import { closeTerminals, isTokenEnded } from "../close-terminals.js";
import type { DaemonContext } from "../context.js";

/** An identity provider can name any number of subjects, and each has a policy in memory. */
const MAX_AGENTS = 2000;
/** Enough for a waiting call in each terminal and a stream in each session. Each may keep a body in memory. */
const MAX_OPEN_REQUESTS = 128;
/** Many clients renew a JWT only once it is refused, and must then find their terminals. */
const RENEWAL_GRACE_MS = 10 * 60_000;

interface Agent {
  readonly bearer: Bearer;
  readonly connecting: Promise<HttpEndpoint>;
  endpoint?: HttpEndpoint;
  /** The open responses, each with the expiry time of its own token. */
  readonly responses: Map<ServerResponse, number>;
  expiresAt: number;
  usedAt: number;
}

const isSameIdentity = (one: Bearer, other: Bearer): boolean =>
  one.name === other.name && one.runAs === other.runAs && one.workspace === other.workspace;

/** The agents that call over HTTP. Each subject is one gateway client, from its first request until it disconnects. */
export class RemoteAgents {
  readonly #agents = new Map<string, Agent>();

  constructor(private readonly context: DaemonContext) {}

  /** From now on, `response` is destroyed when its token expires or is revoked. */
  async endpointFor(bearer: Bearer, response: ServerResponse, address: string): Promise<HttpEndpoint> {
    const known = this.#agents.get(bearer.subject);
    if (known && !isSameIdentity(known.bearer, bearer)) this.disconnect(bearer.subject);
    const agent = this.#agents.get(bearer.subject) ?? this.#addAgent(bearer, address);
    if (agent.responses.size >= MAX_OPEN_REQUESTS) {
      const what = `This token has ${MAX_OPEN_REQUESTS} requests open, which is the most.`;
      throw new GateError("rate_limited", { what, next: "Let some end, and try again." }, 1000);
    }
    agent.expiresAt = Math.max(agent.expiresAt, bearer.expiresAt);
    if (response.destroyed) return agent.connecting;
    agent.responses.set(response, bearer.expiresAt);
    response.once("close", () => {
      agent.responses.delete(response);
      agent.usedAt = Date.now();
    });
    return agent.connecting;
  }

  /** As when a stdio client exits: requests are withdrawn, and terminals close unless detached or persistent. */
  disconnect(subject: string): void {
    const agent = this.#agents.get(subject);
    if (!agent) return;
    this.#agents.delete(subject);
    for (const response of agent.responses.keys()) response.destroy();
    if (agent.endpoint) this.#closeEndpoint(agent.endpoint);
  }

  sweep(): void {
    const now = Date.now();
    for (const [subject, { responses, endpoint, expiresAt, usedAt }] of this.#agents) {
      for (const [response, until] of responses) if (until <= now) response.destroy();
      if (!endpoint) continue;
      const idleMs = endpoint.client.policy.settings.terminal.idle_seconds * 1000;
      endpoint.endSessions(idleMs);
      const isIdle = responses.size === 0 && now - usedAt >= idleMs;
      const isGone = isTokenEnded(this.context.authenticator.people, subject) || now >= expiresAt + RENEWAL_GRACE_MS;
      if (isIdle || isGone) this.disconnect(subject);
    }
  }

  #addAgent(bearer: Bearer, address: string): Agent {
    if (this.#agents.size >= MAX_AGENTS) {
      const what = `This host serves ${MAX_AGENTS} agents over HTTP, which is the most.`;
      throw new GateError("unavailable", { what, next: "Try again later." });
    }
    const isCurrent = (): boolean => this.#agents.get(bearer.subject) === agent;
    const connecting = this.#connect(bearer, address).then(
      (endpoint) => {
        agent.endpoint = endpoint;
        if (!isCurrent()) this.#closeEndpoint(endpoint);
        return endpoint;
      },
      (error) => {
        if (isCurrent()) this.#agents.delete(bearer.subject);
        throw error;
      },
    );
    const agent: Agent = { bearer, connecting, responses: new Map(), expiresAt: bearer.expiresAt, usedAt: Date.now() };
    this.#agents.set(bearer.subject, agent);
    return agent;
  }

  async #connect(bearer: Bearer, address: string): Promise<HttpEndpoint> {
    const { subject, name } = bearer;
    const { authenticator, gateway, clients, audit } = this.context;
    const client = await authenticator.connectRemote(bearer);
    clients.add(client);
    audit.tryAppend({ type: "access", state: "signed_in", via: "http", by: name, subject, role: "agent", address });
    const ofOtherUser = gateway.terminals
      .ownedBy(subject)
      .filter(({ owner }) => owner.account?.uid !== client.account?.uid);
    await closeTerminals(gateway, ofOtherUser, "its agent runs as another user now");
    return new HttpEndpoint(gateway, client);
  }

  #closeEndpoint(endpoint: HttpEndpoint): void {
    endpoint.endSessions();
    this.context.clients.delete(endpoint.client);
    this.context.gateway.disconnect(endpoint.client);
  }
}
