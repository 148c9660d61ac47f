import { GateError, messageOf } from "../common/errors.js";
import { shortened } from "../common/wording.js";
import type { ToolRequest } from "../policy/request.js";
import type { Allowed } from "../policy/verdict.js";
import type { Named } from "../upstream/names.js";
import { redacted } from "../upstream/redaction.js";
import type { Errand, Reply, Tool } from "../upstream/types.js";
import type { Client } from "./client.js";
import { type Fronted, outputMaskOf } from "./fronted.js";
import type { Pipeline } from "./pipeline.js";
import type { Acting, Call, Plan } from "./plan.js";
import type { Result } from "./result.js";
import { RunningCall } from "./running-call.js";
import type { UpstreamLists } from "./upstream-lists.js";
import { methodRequest, toolRequest } from "./upstream-requests.js";
import type { Upstreams } from "./upstreams.js";

type Arguments = Readonly<Record<string, unknown>>;

/** What is judged, and what is then sent. */
interface Order {
  readonly request: ToolRequest;
  readonly errand: Errand;
  readonly tool?: Tool;
}

/** Rules search them, and a human may have to read them. */
const MAX_ARGUMENT_BYTES = 4_000_000;
const MAX_MESSAGE_CHARS = 500;

export const notOffered = (what: string, name: string): GateError =>
  new GateError("not_found", {
    what: `There is no ${what} "${shortened(name, 200)}".`,
    next: `List the ${what}s again.`,
  });

/** Takes a call to an upstream server through the pipeline. */
export class UpstreamCalls {
  constructor(
    private readonly upstreams: Upstreams,
    private readonly lists: UpstreamLists,
    private readonly pipeline: Pipeline,
  ) {}

  tool(call: Call, server: string, args: Arguments): Promise<Result> {
    return this.#submit(call, server, args, (fronted) => {
      const found = trustedTool(fronted, call.tool);
      const errand = { kind: "tool", name: found.item.name, arguments: args } as const;
      return { request: toolRequest(fronted, call.tool, found, args), errand, tool: found.item };
    });
  }

  async prompt(call: Call, server: string, shown: string, args?: Readonly<Record<string, string>>): Promise<Result> {
    const name = await this.lists.promptName(await this.#ready(call.client, server), shown);
    if (name === undefined) throw notOffered("prompt", shown);
    return this.#method(call, server, { kind: "prompt", name, arguments: args });
  }

  resource(call: Call, server: string, uri: string): Promise<Result> {
    return this.#method(call, server, { kind: "resource", uri });
  }

  #method(call: Call, server: string, errand: Exclude<Errand, { kind: "tool" }>): Promise<Result> {
    return this.#submit(call, server, errand, (fronted) => ({ request: methodRequest(fronted, errand), errand }));
  }

  #find(client: Client, server: string): Fronted {
    const fronted = this.upstreams.of(client).get(server);
    if (fronted) return fronted;
    throw notOffered("server", server);
  }

  async #ready(client: Client, server: string): Promise<Fronted> {
    const fronted = this.#find(client, server);
    await fronted.server.ready();
    return fronted;
  }

  async #submit(call: Call, server: string, args: object, orderFor: (fronted: Fronted) => Order): Promise<Result> {
    const { client, signal, peer } = call;
    const bytes = Buffer.byteLength(JSON.stringify(args));
    if (bytes > MAX_ARGUMENT_BYTES) {
      const why = `Its arguments have ${bytes} bytes, and the limit is 4 MB.`;
      throw new GateError("invalid", { what: "The call was refused.", why, next: "Send it in smaller parts." });
    }
    await this.#ready(client, server);
    signal.throwIfAborted();
    return this.pipeline.submit(client, (): Plan<ToolRequest> => {
      const fronted = this.#find(client, server);
      // An approval is not spent on a server that is down.
      fronted.server.assertRunning();
      const order = orderFor(fronted);
      const { placement, setting, guarded } = fronted;
      return {
        cwd: client.workspace,
        requests: [order.request],
        onlyReads: !order.tool || order.tool.annotations?.readOnlyHint === true,
        apart: { enforcement: placement.enforcement, zones: setting.confinement?.zones, guarded },
        wait: { waitMs: 0, signal, peer },
        place: () => placement,
        act: (verdict, wait, acting) => this.#send(client, fronted, verdict, order, acting).awaited(wait),
      };
    });
  }

  #send(
    client: Client,
    fronted: Fronted,
    verdict: Allowed<ToolRequest>,
    { errand, tool }: Order,
    { basis, recordOutcome }: Acting,
  ): RunningCall {
    // As it is now: a policy that loses the server meanwhile no longer knows its credentials.
    const mask = outputMaskOf(client.upstreamRedactor);
    fronted.client = client;
    return new RunningCall(basis, client.mask, async (call) => {
      fronted.calls.add(call);
      try {
        fronted.git?.repair();
        const onProgress: Parameters<Fronted["server"]["send"]>[3]["onProgress"] = ({ progress, total, message }) =>
          call.peer?.progress({ progress, total, message: message && mask(message) });
        const reply = redacted(await fronted.server.send(verdict, errand, tool, { stop: call.stop, onProgress }), mask);
        for (const block of reply.kind === "tool" ? reply.value.content : []) {
          if (block.type === "resource_link") this.lists.noteLink(fronted, block.uri);
        }
        recordOutcome(outcomeOf(reply));
        return reply;
      } catch (error) {
        recordOutcome({ status: "error", message: mask(messageOf(error)) });
        throw error;
      } finally {
        fronted.calls.delete(call);
        for (const approval of call.holds) this.pipeline.withdraw(approval);
      }
    });
  }
}

function trustedTool({ catalog, name: server }: Fronted, name: string): Named<Tool> {
  const found = catalog.tools.get(name);
  if (!found) throw notOffered("tool", name);
  if (!catalog.isWithheld(found.item)) return found;
  throw new GateError("unavailable", {
    what: `Nothing was sent: the tool "${name}" is withheld.`,
    why: catalog.fault ?? "It is new, or has changed since it was first seen.",
    next: `Ask the user to review it with \`ptygate upstream trust ${server}\`.`,
  });
}

function outcomeOf({ kind, value }: Reply): { status: "done" | "error"; message?: string } {
  if (kind === "error") return { status: "error", message: shortened(value.message, MAX_MESSAGE_CHARS) };
  return { status: kind === "tool" && value.isError ? "error" : "done" };
}
