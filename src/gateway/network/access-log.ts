import { destinationOf } from "../../approval/access-text.js";
import { maskedArguments } from "../../approval/held-action.js";
import type { AuditEvent } from "../../audit/events.js";
import { stagesOf } from "../enforcement.js";
import type { ExecOwner, GatedAccess } from "../exec/exec-owner.js";
import { type Ruling, rulingFields } from "../pipeline/decision-event.js";
import type { Pipeline } from "../pipeline/pipeline.js";

export type AccessRuling = Omit<Ruling, "request"> & { readonly message?: string };
type AccessEvent = Extract<AuditEvent, { type: "connection" | "credential" }>;

/** Repeats are written after this long, and then ever less often, so that a poller adds one record a minute. */
const FLUSH_MS = { first: 1000, last: 60_000 };
/** Past this many kinds in one period, further denials are only counted, as a port scan's would be. */
const MAX_KINDS = 200;
const OVERFLOW = "overflow";

/** Writes the first access of a kind before it happens, and counts the same command's repeats of it. */
export class AccessLog {
  readonly #repeats = new Map<string, { readonly event: AccessEvent; count: number }>();
  #timer: NodeJS.Timeout | undefined;
  #waitMs = FLUSH_MS.first;

  constructor(
    private readonly owner: Pick<ExecOwner, "client" | "terminal">,
    private readonly pipeline: Pipeline,
  ) {}

  /** Throws if the record cannot be written. */
  record(gated: GatedAccess, ruling: AccessRuling): void {
    const { tool: _tool, argv: _argv, ...access } = gated.request;
    const { decision, rules, approval, message } = ruling;
    const { client } = this.owner;
    const { call } = gated.origin.command.basis;
    const kind = JSON.stringify([call, access, decision, rules[0]?.id, message, client.policy.hash]);
    const isFlood = decision === "deny" && this.#repeats.size >= MAX_KINDS && !this.#repeats.has(kind);
    const key = isFlood ? OVERFLOW : kind;
    const known = approval ? undefined : this.#repeats.get(key);
    if (known) known.count++;
    else {
      const event = this.#eventOf(gated, ruling);
      this.pipeline.append(client, event);
      const mixed = { message: "The repeats are denials for many destinations, of which this was the first." };
      if (decision !== "ask") this.#repeats.set(key, { event: { ...event, ...(isFlood && mixed) }, count: 0 });
    }
    this.#timer ??= setTimeout(() => this.#onTimer(), this.#waitMs).unref();
  }

  /** Writes the counts so far. After a failure, the next access of that kind needs a record of its own. */
  flush(): void {
    for (const [key, entry] of this.#repeats) {
      if (entry.count > 0 && !this.pipeline.tryAppend({ ...entry.event, repeats: entry.count }))
        this.#repeats.delete(key);
      entry.count = 0;
    }
  }

  #onTimer(): void {
    // A flood gets room for new kinds only in the longest period.
    const isHeldFull = !!this.#repeats.get(OVERFLOW)?.count && this.#waitMs < FLUSH_MS.last;
    for (const [key, { count }] of isHeldFull ? [] : this.#repeats) if (count === 0) this.#repeats.delete(key);
    this.flush();
    const isActive = this.#repeats.size > 0;
    this.#waitMs = isActive ? Math.min(2 * this.#waitMs, FLUSH_MS.last) : FLUSH_MS.first;
    this.#timer = isActive ? setTimeout(() => this.#onTimer(), this.#waitMs).unref() : undefined;
  }

  #eventOf({ exec, request, origin, profile, cwd }: GatedAccess, ruling: AccessRuling): AccessEvent {
    const { client, terminal } = this.owner;
    const destination = destinationOf(request);
    const common = {
      call: origin.command.basis.call,
      principal: client.principal,
      terminal: terminal?.id,
      pid: exec.pid,
      cwd,
      file: request.file,
      argv: maskedArguments(request.argv, client.mask),
      ...rulingFields(ruling),
      policy: client.policy.hash,
      enforcement: stagesOf(profile),
    };
    if (request.kind === "connect") {
      const { host, port, address } = request;
      return { type: "connection", ...common, host: client.mask(host), port, address, message: ruling.message };
    }
    const { use } = request;
    const credential = use.type === "token" ? use.name : use.type === "sign" ? use.key : undefined;
    const host_key = use.type === "ssh" ? use.hostKey : undefined;
    return { type: "credential", ...common, use: use.type, credential, ...destination, host_key };
  }
}
