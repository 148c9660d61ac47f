import { mkdirSync, readlinkSync, realpathSync } from "node:fs";
import { isIP } from "node:net";
import { dirname, join } from "node:path";
import { messageOf, tryOrUndefined } from "../../common/errors.js";
import { processArgv } from "../../common/process/procfs.js";
import type { Broker, BrokerSite, CredentialOwner } from "../../credentials/broker.js";
import type { Interception, TokenAnswer, TokenRequest, TokenSupply } from "../../credentials/tokens/interception.js";
import { startProxyBroker } from "../../network/corporate-proxy/proxy-broker.js";
import type { ConnectionQuery, ConnectionVerdict, SandboxSettings } from "../../network/protocol.js";
import { namesInHostsFile, useStubResolver } from "../../network/resolver-files.js";
import { isAllowedByDefault } from "../../policy/network/access-matches.js";
import { judgesAddresses } from "../../policy/network/network-policy.js";
import type { Destination } from "../../policy/request.js";
import type { Confinement } from "../../sandbox/confinement.js";
import { scratchFor } from "../../sandbox/scratch-roots.js";
import { BROKER_FOLDER, BROKER_PATH } from "../../sandbox/supervisor/broker-folder.js";
import type { ProgramSpec } from "../../sandbox/supervisor/launch-plan.js";
import type { NetworkSession } from "../../sandbox/supervisor/supervisor.js";
import type { Confiner, Elevation, ExecutionProfile } from "../elevation/confiner.js";
import type { ExecOwner } from "../exec/exec-owner.js";
import type { Access, AccessGate, Accessor } from "./access-gate.js";
import { credentialOwnerOf } from "./credential-owner.js";
import type { Egress, ProxiedSandbox } from "./egress.js";
import { brokerVariables, brokerZones, startBrokers, withVariables } from "./sandbox-brokers.js";

export interface AccessParts {
  readonly owner: ExecOwner;
  readonly gate: AccessGate;
  readonly confiner: Confiner;
  readonly egress: Egress;
}

const RECENT_CONNECTIONS = 64;
const HTTP_PORT = 80;

/** Loaded at the first unlisted host, since it has parsers for YAML and XML. */
let sourcesModule: Promise<typeof import("../../network/sources/package-sources.js")> | undefined;

const accessOf = ({ pid: _pid, isClosedPort: _isClosed, ...fields }: ConnectionQuery): Access => ({
  kind: "connect",
  ...fields,
});

/** One sandbox's ways out: its brokers, and its connections through the egress proxy. */
export class SandboxAccess implements NetworkSession, ProxiedSandbox {
  /** The sandbox's first process, once it has started. */
  #root = 0;
  readonly #brokers: Broker[] = [];
  readonly #brokerFolder: string;
  readonly #owner: CredentialOwner;
  /** The attempts that wait for a human. */
  readonly #waiting = new Map<number, AbortController>();
  readonly #recent: (Destination & { readonly pid: number })[] = [];
  #corporateProxy: SandboxSettings["corporateProxy"];
  #closeProxy: (() => void) | undefined;

  private constructor(
    private readonly parts: AccessParts,
    private readonly profile: ExecutionProfile,
    private readonly confinement: Confinement,
    private readonly folder: string,
  ) {
    mkdirSync(join(folder, BROKER_FOLDER), { recursive: true, mode: 0o700 });
    this.#brokerFolder = realpathSync(join(folder, BROKER_FOLDER));
    this.#owner = credentialOwnerOf(parts.owner, parts.confiner, profile, dirname(folder));
  }

  /** `folder` is the supervisor's. */
  static async start(
    parts: AccessParts,
    profile: ExecutionProfile,
    confinement: Confinement,
    folder: string,
  ): Promise<SandboxAccess> {
    const access = new SandboxAccess(parts, profile, confinement, folder);
    const site = access.#site();
    if (confinement.isNetworkGated) access.#brokers.push(useStubResolver(site));
    access.#brokers.push(...(await startBrokers(site)));
    const proxyBroker = startProxyBroker(site, access.#brokers);
    access.#brokers.push(proxyBroker);
    access.#corporateProxy = proxyBroker.settings;
    return access;
  }

  /** With the files that the brokers replace. */
  get zones(): Confinement["zones"] {
    return brokerZones(this.#brokers, this.#brokerFolder, this.confinement);
  }

  noteRoot(root: number): void {
    this.#root = root;
  }

  launch(program: ProgramSpec, given: Confinement): ReturnType<NetworkSession["launch"]> {
    const brokers = this.#brokers;
    for (const gap of brokers.flatMap(({ gaps = [] }) => gaps)) this.explain(gap);
    const env = { ...program.env, ...given.env };
    return {
      program: { ...program, env: withVariables(env, brokerVariables(brokers, env)) },
      confinement: { ...given, env: {}, zones: brokerZones(brokers, this.#brokerFolder, given) },
      divertedPorts: brokers.flatMap(({ ports = [] }) => ports),
    };
  }

  /** `exported` without what the brokers did to `start`, for a command that runs in another sandbox or in none. */
  withoutBrokers(exported: ProgramSpec["env"], start: ProgramSpec["env"]): ProgramSpec["env"] {
    const set = Object.entries(brokerVariables(this.#brokers, start));
    const unchanged = set.filter(([name, value]) => exported[name] === value);
    return withVariables(exported, Object.fromEntries(unchanged.map(([name]) => [name, start[name]])));
  }

  async startProxy(): Promise<void> {
    const { client } = this.parts.owner;
    const { isNetworkGated = false, hasNetwork } = this.confinement;
    const group = JSON.stringify([client.principal, client.workspace]);
    const settings = { folder: this.folder, group, isGated: isNetworkGated, hasNamespace: !hasNetwork };
    this.#closeProxy?.();
    try {
      const { ready, close } = this.parts.egress.open(client.account, this, {
        ...settings,
        corporateProxy: this.#corporateProxy,
      });
      this.#closeProxy = close;
      await ready;
    } catch (error) {
      this.explain(`Nothing can connect, since ptygate's network gate did not start (${messageOf(error)}).`);
      throw error;
    }
  }

  close(): void {
    this.#closeProxy?.();
    this.#cancelAll();
    for (const broker of this.#brokers) broker.close();
    this.parts.gate.log.flush();
  }

  async judge(attempt: number, given: ConnectionQuery): Promise<ConnectionVerdict> {
    const { gate, owner } = this.parts;
    const names = this.#allowedNamesOf(given);
    const query = { ...given, host: names[0] ?? given.host };
    const { pid, host, port } = query;
    if (!this.confinement.isNetworkGated) return { isAllowed: true, mayNeedToken: true };
    const [accessor, access] = [this.#accessor(pid), accessOf(query)];
    if (query.isClosedPort && !gate.wouldAllow(accessor, access)) return { isAllowed: false };
    const signal = (): AbortSignal => {
      const stop = this.#waiting.get(attempt) ?? new AbortController();
      this.#waiting.set(attempt, stop);
      return stop.signal;
    };
    const rules = await this.#decide(accessor, access, signal);
    const isAllowed = rules !== false;
    this.#waiting.delete(attempt);
    if (isAllowed && this.#recent.unshift({ pid, host, port }) > RECENT_CONNECTIONS) this.#recent.pop();
    const isTokenPort = this.#brokers.some(({ ports }) => ports?.includes(port));
    const isNameUnknown = isTokenPort && (host === "localhost" || isIP(host) !== 0);
    const mayNeedToken = isAllowed && !!this.#tokens && (!!(await this.interception(query)) || isNameUnknown);
    const checksHost = isAllowed && port === HTTP_PORT && rules.some(isAllowedByDefault);
    return { isAllowed, mayNeedToken, checksHost, judgesAddresses: judgesAddresses(owner.client.policy), names };
  }

  async interception({ pid, host, port }: ConnectionQuery): Promise<Interception | undefined> {
    const file = tryOrUndefined(() => readlinkSync(`/proc/${pid}/exe`)) ?? "";
    return this.#tokens?.interceptionFor({ host, port, file, argv: processArgv(pid) });
  }

  async token(attempt: number, pid: number, request: TokenRequest): Promise<TokenAnswer> {
    const stop = new AbortController();
    this.#waiting.set(attempt, stop);
    const answer = await this.#tokens?.release(pid, request, stop.signal).finally(() => this.#waiting.delete(attempt));
    return answer ?? { refusal: "This sandbox has no tokens." };
  }

  get #tokens(): TokenSupply | undefined {
    return this.#brokers.find(({ tokens }) => tokens)?.tokens;
  }

  cancel(attempt: number): void {
    this.#waiting.get(attempt)?.abort();
  }

  /** Any user of the machine can connect to a published port, so at level high the policy must list it. */
  mayPublish(pid: number, port: number): boolean {
    const { gate, owner } = this.parts;
    if (owner.client.policy.level !== "high") return true;
    return gate.wouldAllow(this.#accessor(pid), accessOf({ pid, host: "localhost", port }));
  }

  cutOff(query: ConnectionQuery, why: string): void {
    this.parts.gate.noteCutOff(this.#accessor(query.pid), accessOf(query), why);
  }

  explain(sentence: string): void {
    const { owner } = this.parts;
    owner.onNotice(owner.client.mask(sentence));
  }

  onProxyExit(): void {
    this.#cancelAll();
    this.explain("ptygate's network gate ended unexpectedly, which closed the open connections. New ones work.");
  }

  /** Under Landlock, an address may stand for a name in the hosts file. */
  #allowedNamesOf(query: ConnectionQuery): string[] {
    const { isNetworkGated, sandbox } = this.confinement;
    if (!isNetworkGated || sandbox.kind === "bubblewrap" || !isIP(query.host)) return [];
    const isAllowed = (host: string): boolean =>
      this.parts.gate.wouldAllow(this.#accessor(query.pid), accessOf({ ...query, host }));
    return isAllowed(query.host) ? [] : namesInHostsFile(query.host).filter(isAllowed);
  }

  #cancelAll(): void {
    for (const stop of this.#waiting.values()) stop.abort();
  }

  #accessor(pid: number | undefined): Accessor {
    const packageSources: Accessor["packageSources"] = async (request) => {
      sourcesModule ??= import("../../network/sources/package-sources.js");
      return (await sourcesModule).packageSourcesOf(this.#owner, request);
    };
    return { pid, root: this.#root, profile: this.profile, packageSources };
  }

  /** Any error refuses the access. */
  #decide(...args: Parameters<AccessGate["decide"]>): ReturnType<AccessGate["decide"]> {
    return this.parts.gate.decide(...args).catch((error) => {
      this.explain(`ptygate refused a connection or a credential's use: ${messageOf(error)}`);
      return false as const;
    });
  }

  #site(): BrokerSite {
    const { zones, sandbox, scratch, isNetworkGated = false } = this.confinement;
    const hasMounts = sandbox.kind === "bubblewrap";
    return {
      owner: this.#owner,
      zones,
      hasMounts,
      isNetworkGated,
      folder: this.#brokerFolder,
      scratch: hasMounts || !scratch ? "/tmp" : scratchFor("/tmp", scratch),
      fileInside: (name) => join(hasMounts ? BROKER_PATH : this.#brokerFolder, name),
      socketInside: (name) => join(BROKER_PATH, name),
      authorize: async (pid, use, signal) =>
        (await this.#decide(this.#accessor(pid), { kind: "credential", use }, () => signal)) !== false,
      recentConnections: () => this.#recent,
      explain: (sentence) => this.explain(sentence),
      mask: (secret) => this.parts.owner.client.rememberToken(secret),
      builtInRegistry: async (program) =>
        (await import("../../network/sources/package-sources.js")).builtInRegistryOf(this.#owner, program),
      given: this.profile.given,
      agentTokens: this.profile.agent?.tokens,
      approvedVariables: Object.keys((this.profile as Partial<Elevation>).env ?? {}),
    };
  }
}
