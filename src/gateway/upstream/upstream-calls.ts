import { maskingReplacer } from "../../approval/held-action.js";
import { GateError, messageOf } from "../../common/errors.js";
import { ellipsize } from "../../common/text/format.js";
import type { ToolRequest } from "../../policy/request.js";
import type { Allowed } from "../../policy/verdict.js";
import { redactJson } from "../../upstream/redaction.js";
import type { MethodOperation, Progress, UpstreamOperation, UpstreamReply } from "../../upstream/types.js";
import type { Client } from "../client.js";
import type { Pipeline } from "../pipeline/pipeline.js";
import type { ActContext, Call, Plan } from "../pipeline/plan.js";
import type { Result } from "../result.js";
import { newOrigin } from "../undo/active-command.js";
import { InFlightCall } from "./in-flight-call.js";
import { methodRequest, toolRequest } from "./policy-requests.js";
import { outputMaskOf, type ProxiedUpstream } from "./proxied-upstream.js";
import type { UpstreamLists } from "./upstream-lists.js";
import type { Upstreams } from "./upstreams.js";

type Arguments = Readonly<Record<string, unknown>>;

/** A tool is looked up only in the planner, since it may be withheld by the time that an approval comes back. */
type Requested = { readonly kind: "tool"; readonly arguments: Arguments } | MethodOperation;

/** Rules search the arguments, and a human may have to read them. */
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
    return this.#submit(call, server, { kind: "tool", arguments: args });
  }

  async prompt(call: Call, server: string, exposed: string, args?: Readonly<Record<string, string>>): Promise<Result> {
    const name = await this.lists.promptName(await this.#ready(call.client, server), exposed);
    if (name === undefined) throw notOffered("prompt", exposed);
    return this.#submit(call, server, { kind: "prompt", name, arguments: args });
  }

  resource(call: Call, server: string, uri: string): Promise<Result> {
    return this.#submit(call, server, { kind: "resource", uri });
  }

  #find(client: Client, server: string): ProxiedUpstream {
    const proxied = this.upstreams.of(client).get(server);
    if (proxied) return proxied;
    throw notOffered("server", server);
  }

  async #ready(client: Client, server: string): Promise<ProxiedUpstream> {
    const proxied = this.#find(client, server);
    await proxied.server.ready();
    return proxied;
  }

  async #submit(call: Call, server: string, requested: Requested): Promise<Result> {
    const { client, signal, peer } = call;
    const bytes = Buffer.byteLength(JSON.stringify(requested.kind === "tool" ? requested.arguments : requested));
    if (bytes > MAX_ARGUMENT_BYTES) {
      const why = `Its arguments have ${bytes} bytes, and the limit is 4 MB.`;
      throw new GateError("invalid", { what: "The call was refused.", why, next: "Send it in smaller parts." });
    }
    const { changes } = await this.#ready(client, server);
    await changes?.catchUp();
    signal.throwIfAborted();
    return this.pipeline.submit(client, (): Plan<ToolRequest> => {
      const proxied = this.#find(client, server);
      // An approval is not spent on a server that is down.
      proxied.server.assertRunning();
      const { request, operation } = requestAndOperation(proxied, call.tool, requested);
      const { placement, profile, guarded } = proxied;
      return {
        cwd: client.workspace,
        requests: [request],
        onlyReads: operation.kind !== "tool" || operation.tool.annotations?.readOnlyHint === true,
        upstream: { stages: placement.enforcement, zones: profile.confinement?.zones, guarded },
        wait: { waitMs: 0, signal, peer },
        placementFor: () => placement,
        act: (verdict, wait, context) => this.#send(client, proxied, verdict, operation, context).waitForResult(wait),
      };
    });
  }

  #send(
    client: Client,
    proxied: ProxiedUpstream,
    verdict: Allowed<ToolRequest>,
    operation: UpstreamOperation,
    { basis, recordOutcome }: ActContext,
  ): InFlightCall {
    // Captured now, since a policy that drops the server during the call no longer masks its credentials.
    const mask = outputMaskOf(client.upstreamRedactor);
    proxied.client = client;
    return new InFlightCall(basis, client.mask, async (call) => {
      proxied.calls.add(call);
      const { changes } = proxied;
      const command = callSummaryOf(verdict.request, client.mask);
      const active = changes?.begin(
        newOrigin({ kind: "command", command, call: basis.call, principal: client.principal }),
      );
      try {
        proxied.gate?.beginCall(call);
        const onProgress = ({ progress, total, message }: Progress): void =>
          call.peer?.progress({ progress, total, message: message && mask(message) });
        const reply = redactJson(await proxied.server.send(verdict, operation, { stop: call.stop, onProgress }), mask);
        for (const block of reply.kind === "tool" ? reply.value.content : []) {
          if (block.type === "resource_link") proxied.noteLink(block.uri);
        }
        recordOutcome(outcomeOf(reply));
        return reply;
      } catch (error) {
        recordOutcome({ status: "error", message: mask(messageOf(error)) });
        throw error;
      } finally {
        proxied.calls.delete(call);
        for (const approval of call.holds) this.pipeline.holds.withdraw(approval);
        if (changes && active) {
          changes.end(active);
          await active.saving;
          call.changed = active.takeFields(client.mask, true);
        }
      }
    });
  }
}

function requestAndOperation(proxied: ProxiedUpstream, name: string, requested: Requested) {
  if (requested.kind !== "tool") return { request: methodRequest(proxied, requested), operation: requested };
  const { catalog, name: server } = proxied;
  const found = catalog.tools.get(name);
  if (!found) throw notOffered("tool", name);
  const operation = { ...requested, tool: found.item };
  if (!catalog.isWithheld(found.item))
    return { request: toolRequest(proxied, name, found, requested.arguments), operation };
  throw new GateError("unavailable", {
    what: `Nothing was sent: the tool "${name}" is withheld.`,
    why: catalog.error ?? "It is new, or has changed since it was first seen.",
    next: `Ask the user to review it with \`ptygate upstream trust ${server}\`.`,
  });
}

/** The tool, and those arguments that are short enough to be a path or a command rather than a file's content. */
function callSummaryOf({ tool, upstream }: ToolRequest, mask: (text: string) => string): string {
  const isShort = (value: unknown): boolean =>
    typeof value === "string" && value.length <= 200 && !value.includes("\n");
  const short = Object.entries(upstream?.arguments ?? {}).filter(([, value]) => isShort(value));
  return short.length > 0 ? `${tool} ${JSON.stringify(Object.fromEntries(short), maskingReplacer(mask))}` : tool;
}

function outcomeOf({ kind, value }: UpstreamReply): { status: "done" | "error"; message?: string } {
  if (kind === "error") return { status: "error", message: ellipsize(value.message, MAX_MESSAGE_CHARS) };
  return { status: kind === "tool" && value.isError ? "error" : "done" };
}
