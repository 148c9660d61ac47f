import { GateError, messageOf } from "../../common/errors.js";
import { ellipsize } from "../../common/text/format.js";
import type { ToolRequest } from "../../policy/request.js";
import type { Allowed } from "../../policy/verdict.js";
import type { Exposed } from "../../upstream/exposed-names.js";
import { redactJson } from "../../upstream/redaction.js";
import type { Tool, UpstreamOperation, UpstreamReply } from "../../upstream/types.js";
import type { Client } from "../client.js";
import type { Pipeline } from "../pipeline/pipeline.js";
import type { ActContext, Call, Plan } from "../pipeline/plan.js";
import type { Result } from "../result.js";
import { InFlightCall } from "./in-flight-call.js";
import { methodRequest, toolRequest } from "./policy-requests.js";
import { outputMaskOf, type ProxiedUpstream } from "./proxied-upstream.js";
import type { UpstreamLists } from "./upstream-lists.js";
import type { Upstreams } from "./upstreams.js";

type Arguments = Readonly<Record<string, unknown>>;

/** What is judged, and what is then sent. */
interface PreparedRequest {
  readonly request: ToolRequest;
  readonly errand: UpstreamOperation;
  readonly tool?: Tool;
}

/** Rules search them, and a human may have to read them. */
const MAX_ARGUMENT_BYTES = 4_000_000;
const MAX_MESSAGE_CHARS = 500;

export const notOffered = (what: string, name: string): GateError =>
  new GateError("not_found", {
    what: `There is no ${what} "${ellipsize(name, 200)}".`,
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

  #method(call: Call, server: string, errand: Exclude<UpstreamOperation, { kind: "tool" }>): Promise<Result> {
    return this.#submit(call, server, errand, (fronted) => ({ request: methodRequest(fronted, errand), errand }));
  }

  #find(client: Client, server: string): ProxiedUpstream {
    const fronted = this.upstreams.of(client).get(server);
    if (fronted) return fronted;
    throw notOffered("server", server);
  }

  async #ready(client: Client, server: string): Promise<ProxiedUpstream> {
    const fronted = this.#find(client, server);
    await fronted.server.ready();
    return fronted;
  }

  async #submit(
    call: Call,
    server: string,
    args: object,
    orderFor: (fronted: ProxiedUpstream) => PreparedRequest,
  ): Promise<Result> {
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
      const { placement, profile: setting, guarded } = fronted;
      return {
        cwd: client.workspace,
        requests: [order.request],
        onlyReads: !order.tool || order.tool.annotations?.readOnlyHint === true,
        upstream: { enforcement: placement.enforcement, zones: setting.confinement?.zones, guarded },
        wait: { waitMs: 0, signal, peer },
        placementFor: () => placement,
        act: (verdict, wait, acting) => this.#send(client, fronted, verdict, order, acting).waitForResult(wait),
      };
    });
  }

  #send(
    client: Client,
    fronted: ProxiedUpstream,
    verdict: Allowed<ToolRequest>,
    { errand, tool }: PreparedRequest,
    { basis, recordOutcome }: ActContext,
  ): InFlightCall {
    // As it is now: a policy that loses the server meanwhile no longer knows its credentials.
    const mask = outputMaskOf(client.upstreamRedactor);
    fronted.client = client;
    return new InFlightCall(basis, client.mask, async (call) => {
      fronted.calls.add(call);
      try {
        fronted.gate?.beginCall(call);
        const onProgress: Parameters<ProxiedUpstream["server"]["send"]>[3]["onProgress"] = ({
          progress,
          total,
          message,
        }) => call.peer?.progress({ progress, total, message: message && mask(message) });
        const reply = redactJson(
          await fronted.server.send(verdict, errand, tool, { stop: call.stop, onProgress }),
          mask,
        );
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

function trustedTool({ catalog, name: server }: ProxiedUpstream, name: string): Exposed<Tool> {
  const found = catalog.tools.get(name);
  if (!found) throw notOffered("tool", name);
  if (!catalog.isWithheld(found.item)) return found;
  throw new GateError("unavailable", {
    what: `Nothing was sent: the tool "${name}" is withheld.`,
    why: catalog.error ?? "It is new, or has changed since it was first seen.",
    next: `Ask the user to review it with \`ptygate upstream trust ${server}\`.`,
  });
}

function outcomeOf({ kind, value }: UpstreamReply): { status: "done" | "error"; message?: string } {
  if (kind === "error") return { status: "error", message: ellipsize(value.message, MAX_MESSAGE_CHARS) };
  return { status: kind === "tool" && value.isError ? "error" : "done" };
}
