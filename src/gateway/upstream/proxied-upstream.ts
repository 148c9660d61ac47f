import { randomUUID } from "node:crypto";
import type { Placement } from "../../approval/placement.js";
import type { AuditEvent } from "../../audit/events.js";
import { bindToUser } from "../../common/impersonation.js";
import type { Locations } from "../../common/locations.js";
import { ellipsize, joinSentences } from "../../common/text/format.js";
import { printable } from "../../common/text/printable.js";
import type { UpstreamCall } from "../../policy/request.js";
import { UPSTREAM_SEPARATOR, type Upstream } from "../../policy/upstream/upstream-schema.js";
import type { Redactor } from "../../redact/redactor.js";
import type { Exposed } from "../../upstream/exposed-names.js";
import { rateWindow } from "../../upstream/pacing.js";
import { ToolPins } from "../../upstream/pins.js";
import { redactJson } from "../../upstream/redaction.js";
import { ToolCatalog } from "../../upstream/tool-catalog.js";
import type { McpListName, Prompt, Resource, ServerRequest, Template, UpstreamTarget } from "../../upstream/types.js";
import { UpstreamServer } from "../../upstream/upstream-server.js";
import type { Client } from "../client.js";
import type { Confiner, ExecutionProfile } from "../elevation/confiner.js";
import { stagesOf } from "../enforcement.js";
import { UpstreamGate } from "../exec/upstream-gate.js";
import type { Egress } from "../network/egress.js";
import type { Pipeline } from "../pipeline/pipeline.js";
import type { UserRuntimes } from "../registry/user-runtimes.js";
import type { ChangeTrackers } from "../undo/change-trackers.js";
import type { WorkspaceChanges } from "../undo/workspace-changes.js";
import type { InFlightCall } from "./in-flight-call.js";
import { assertComplete, type ResolvedUpstream } from "./resolved-upstream.js";
import { launchOf, type ServerLaunch } from "./server-launch.js";

export interface ProxyParts {
  readonly locations: Locations;
  readonly pipeline: Pipeline;
  readonly confiner: Confiner;
  readonly egress: Egress;
  readonly userRuntimes: UserRuntimes;
  readonly trackers: ChangeTrackers;
  onChanged(server: ProxiedUpstream, list: McpListName): void;
}

type UpstreamEvent = Extract<AuditEvent, { type: "upstream" }>;
type EventFields = Omit<UpstreamEvent, "type" | "principal" | "upstream">;

/** A server must not be able to fill the audit log with requests or tool changes. */
const MAX_REFUSALS_RECORDED = 20;
const MAX_CHANGES_RECORDED_PER_MINUTE = 20;
const MAX_RECORDED_TOOLS = 200;
const MAX_LINKS = 1000;
const ISOLATION_ADVICE =
  " Since it has a credential or needs, it starts in an empty folder and without the terminals' caches. Name its files by their absolute paths, or set its cwd.";

export const recordedTools = (names: readonly string[]): string[] =>
  names.slice(0, MAX_RECORDED_TOOLS).map((name) => ellipsize(name, 200));

export const outputMaskOf =
  (redactor: Redactor) =>
  (text: string): string =>
    redactor.maskPart(text, { before: "", more: false });

/** One upstream server of one principal, with the clients that use it. */
export class ProxiedUpstream {
  readonly name: string;
  readonly clients = new Set<Client>();
  /** Oldest first. */
  readonly calls = new Set<InFlightCall>();
  /** What it last listed, for finding which server a prompt or URI belongs to. */
  readonly listed: { prompts?: Map<string, Exposed<Prompt>>; resources?: Resource[]; templates?: Template[] } = {};
  /** The URIs that its results have linked to, oldest first. */
  readonly links = new Set<string>();
  readonly catalog: ToolCatalog;
  readonly server: UpstreamServer;
  /** The exec gate of its current process. */
  gate: UpstreamGate | undefined;
  #launch: ServerLaunch | undefined;
  #refusals = 0;

  constructor(
    /** The last client to call it, whose policy judges its programs. */
    public client: Client,
    private readonly upstream: Upstream,
    private readonly resolved: ResolvedUpstream,
    private readonly parts: ProxyParts,
  ) {
    const { name } = upstream;
    const { definition, secrets } = resolved;
    const mask = outputMaskOf(client.upstreamRedactor);
    const onChanged = (list: McpListName): void => parts.onChanged(this, list);
    const mayRecord = rateWindow(MAX_CHANGES_RECORDED_PER_MINUTE, 60_000);
    this.name = name;
    this.catalog = new ToolCatalog(name, new ToolPins(parts.locations.state, upstream, client.workspace), {
      onPins: (state, tools) => mayRecord() && this.#tryRecord({ state, tools: recordedTools(tools) }),
      onChanged: () => onChanged("tools"),
    });
    const server = new UpstreamServer({
      name,
      definition,
      catalog: this.catalog,
      mask,
      maskOwn: (text) => (secrets.some((secret) => text.includes(secret)) ? mask(text) : text),
      target: () => this.#target(),
      startAdvice: () =>
        this.gate?.idleNotice ? ` ${this.gate.idleNotice}` : this.directory?.isOwn ? ISOLATION_ADVICE : "",
      onChanged,
      onEnded: (cause) => this.#tryRecord({ state: "ended", cause }),
      onServerRequest: (request, signal) => this.#forwardRequest(redactJson(request, mask), signal),
      onRefused: (method) => this.#refuse(ellipsize(mask(method), 80), "The policy does not let the server ask that."),
    });
    this.server = bindToUser(client.account, server);
  }

  get profile(): ExecutionProfile {
    return this.#launch?.profile ?? { isGated: false };
  }

  get placement(): Placement {
    return { kind: "upstream", enforcement: stagesOf(this.profile), extras: [this.name], prepared: [] };
  }

  /** Only a stdio server runs on this machine as its user. */
  get changes(): WorkspaceChanges | undefined {
    return this.resolved.definition.url === undefined ? this.parts.trackers.of(this.client) : undefined;
  }

  get guarded(): string | undefined {
    return this.#launch?.isolation?.guarded;
  }

  /** Where it runs, unless that is the workspace. */
  get directory(): UpstreamCall["directory"] {
    const path = this.#launch?.program.cwd;
    const isOwn = this.resolved.definition.cwd === undefined;
    return path === undefined || path === this.client.workspace ? undefined : { path, isOwn };
  }

  noteLink(uri: string): void {
    const [oldest] = this.links.add(uri);
    if (oldest && this.links.size > MAX_LINKS) this.links.delete(oldest);
  }

  #eventOf(fields: EventFields): UpstreamEvent {
    return { type: "upstream", upstream: this.name, principal: this.client.principal, ...fields };
  }

  #tryRecord(fields: EventFields): void {
    this.parts.pipeline.tryAppend(this.#eventOf(fields));
  }

  #target(): UpstreamTarget {
    const { client } = this;
    const { pipeline, userRuntimes } = this.parts;
    const { definition } = this.resolved;
    assertComplete(this.resolved);
    const launch =
      definition.command === undefined ? undefined : launchOf(this.upstream, this.resolved, client, this.parts);
    this.#launch = launch;
    const { isGated, confinement } = this.profile;
    const call = randomUUID();
    this.catalog.warning = launch?.warning;
    const shortfall =
      launch && joinSentences(client.enforcement.shortfall, ...(confinement?.gaps ?? []), launch.warning);
    const enforcement = stagesOf(this.profile);
    pipeline.append(client, this.#eventOf({ state: "started", call, enforcement, shortfall }));
    if (!launch) return { url: definition.url ?? "", headers: definition.headers ?? {} };
    const isStarting = (): boolean => this.#launch === launch && this.server.isStarting;
    const start = { call, tool: this.name + UPSTREAM_SEPARATOR };
    this.gate = isGated ? new UpstreamGate(this, this.parts, launch, start, isStarting) : undefined;
    const supervision = client.enforcement.isSupervised ? { gate: this.gate?.handler, confinement } : undefined;
    return { program: launch.program, supervision, directory: userRuntimes.of(client.account).folder };
  }

  #refuse(method: string, message: string): Error {
    const { principal } = this.client;
    const tool = this.name + UPSTREAM_SEPARATOR + method;
    if (this.#refusals++ < MAX_REFUSALS_RECORDED)
      this.parts.pipeline.tryAppend({ type: "refusal", principal, tool, code: "invalid", message });
    return new Error(message);
  }

  /** The answer goes to the server and nowhere else, so no form that it makes up can approve anything. */
  async #forwardRequest(question: ServerRequest, signal: AbortSignal): Promise<object> {
    const { client } = this;
    const peer = [...this.calls].findLast((call) => call.peer)?.peer;
    if (!peer) throw this.#refuse(question.method, "A server may ask only while a client waits for one of its calls.");
    const request = { kind: "tool", tool: this.name + UPSTREAM_SEPARATOR + question.method } as const;
    const ruling = { decision: "allow", request, rules: [], stages: stagesOf(this.profile) } as const;
    this.parts.pipeline.record(client, { cwd: client.workspace }, ruling);
    const expiry = AbortSignal.timeout(client.policy.settings.approval.expire_seconds * 1000);
    const stop = new AbortController();
    for (const cause of [signal, expiry]) cause.addEventListener("abort", () => stop.abort(), { signal: stop.signal });
    return this.server.awaitingHuman(peer.ask(withServerLabel(question, this.name), stop.signal));
  }
}

/** Quotes each line of a form's text with a bar, under a heading that the server cannot omit. */
function withServerLabel(question: ServerRequest, server: string): ServerRequest {
  if (question.method !== "elicitation/create") {
    // The server must not see the rest of the chat.
    const { includeContext: _context, _meta, ...params } = question.params;
    return { method: question.method, params };
  }
  const { _meta, message, ...params } = question.params;
  const heading = `The MCP server "${server}" asks this, not ptygate. Your answer goes to that server, and approves nothing:`;
  const lines = message.split("\n").map((line) => `| ${printable(line)}`);
  return { method: question.method, params: { ...params, message: [heading, ...lines].join("\n") } };
}
