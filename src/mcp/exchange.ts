// The client's side of a call that may reach an upstream server: its progress, and that server's questions.
import { randomUUID } from "node:crypto";
import {
  CLIENT_CAPABILITIES_META_KEY,
  type ClientCapabilities,
  type InputRequiredResult,
  inputRequired,
  ProtocolError,
  ProtocolErrorCode,
  type Server,
  type ServerContext,
} from "@modelcontextprotocol/server";
import { MAX_TIMER_MS } from "../common/timers.js";
import type { Client } from "../gateway/client.js";
import type { ClientPeer } from "../gateway/pipeline/plan.js";
import { supportsForms } from "./dialog.js";

type Question = Parameters<ClientPeer["ask"]>[0];
type Work<Value> = (signal: AbortSignal, peer: ClientPeer) => Promise<Value>;

/** Well within any client's timeout, which many restart on each notification. */
const PROGRESS_EVERY_MS = 1000;
/** ptygate's own question has neither this key nor this prefix, so an answer to one never reaches the other. */
const ANSWER_KEY = "upstream";
const STATE_PREFIX = "upstream:";

/** With `isTicking` it reports elapsed seconds, until an upstream server reports progress of its own. */
function progressReporter(
  { mcpReq }: ServerContext,
  isTicking: boolean,
): { progress: ClientPeer["progress"]; stop(): void } {
  const progressToken = mcpReq._meta?.progressToken;
  if (progressToken === undefined) return { progress: () => undefined, stop: () => undefined };
  const send: ClientPeer["progress"] = (progress) => {
    // It fails only when the client has disconnected, which ends the wait too.
    mcpReq.notify({ method: "notifications/progress", params: { progressToken, ...progress } }).catch(() => undefined);
  };
  let seconds = 0;
  const tick = (): void => {
    seconds += PROGRESS_EVERY_MS / 1000;
    send({ progress: seconds, message: `Still waiting after ${seconds} s.` });
  };
  const timer = isTicking ? setInterval(tick, PROGRESS_EVERY_MS) : undefined;
  return {
    progress({ progress, total, message }) {
      clearInterval(timer);
      send({ progress: seconds + progress, total: total === undefined ? total : seconds + total, message });
    },
    stop: () => clearInterval(timer),
  };
}

function assertAnswerable({ method }: Question, capabilities: ClientCapabilities | undefined): void {
  if (method === "elicitation/create" ? supportsForms(capabilities) : capabilities?.sampling) return;
  throw new ProtocolError(ProtocolErrorCode.MethodNotFound, "The agent's client does not support such requests.");
}

/** Since revision 2026-07-28 a question is returned as a result, and the client calls again with the answer. */
class MultiRoundCall {
  readonly #stop = new AbortController();
  readonly #done: Promise<unknown>;
  readonly #open: { readonly question: Question; answer(response: object): void }[] = [];
  #round: { readonly context: ServerContext; readonly progress: ClientPeer["progress"] } | undefined;
  #onQuestion = (): void => undefined;
  #state = "";

  constructor(
    private readonly waiting: Map<string, MultiRoundCall>,
    work: Work<unknown>,
  ) {
    const peer: ClientPeer = {
      progress: (progress) => this.#round?.progress(progress),
      ask: (question, signal) => this.#ask(question, signal),
    };
    this.#done = work(this.#stop.signal, peer);
  }

  async next(context: ServerContext, progress: ClientPeer["progress"]): Promise<unknown> {
    const { signal, inputResponses } = context.mcpReq;
    if (this.waiting.delete(this.#state)) this.#open.shift()?.answer(Object(inputResponses?.[ANSWER_KEY]));
    this.#round = { context, progress };
    const cancel = (): void => this.#stop.abort();
    if (signal.aborted) cancel();
    signal.addEventListener("abort", cancel);
    const asked = new Promise<InputRequiredResult>((resolve) => {
      this.#onQuestion = () => {
        const [first] = this.#open;
        if (!first || this.waiting.has(this.#state)) return;
        this.#state = STATE_PREFIX + randomUUID();
        this.waiting.set(this.#state, this);
        resolve(inputRequired({ inputRequests: { [ANSWER_KEY]: first.question }, requestState: this.#state }));
      };
      this.#onQuestion();
    });
    return Promise.race([this.#done, asked]).finally(() => signal.removeEventListener("abort", cancel));
  }

  async #ask(question: Question, signal: AbortSignal): Promise<object> {
    const envelope: Record<string, unknown> = this.#round?.context.mcpReq.envelope ?? {};
    assertAnswerable(question, envelope[CLIENT_CAPABILITIES_META_KEY] as ClientCapabilities | undefined);
    return new Promise((answer, reject) => {
      const open = { question, answer };
      this.#open.push(open);
      signal.addEventListener("abort", () => {
        if (!this.#open.includes(open)) return;
        this.waiting.delete(this.#state);
        this.#stop.abort();
        reject(new Error("The client did not answer."));
      });
      this.#onQuestion();
    });
  }
}

const waitingRounds = new WeakMap<Client, Map<string, MultiRoundCall>>();

export interface ExchangeContext {
  readonly server: Server;
  readonly client: Client;
  readonly era: "legacy" | "modern";
}

/** Runs `work` once, across however many client requests that takes. */
export async function exchange<Value>(
  { server, client, era }: ExchangeContext,
  context: ServerContext,
  isTicking: boolean,
  work: Work<Value>,
): Promise<Value | InputRequiredResult> {
  const { mcpReq } = context;
  const { progress, stop } = progressReporter(context, isTicking);
  try {
    if (era === "legacy") {
      const ask: ClientPeer["ask"] = async (question, signal) => {
        assertAnswerable(question, server.getClientCapabilities());
        return mcpReq.send(question, { signal, timeout: MAX_TIMER_MS });
      };
      return await work(mcpReq.signal, { progress, ask });
    }
    const waiting = waitingRounds.get(client) ?? new Map<string, MultiRoundCall>();
    waitingRounds.set(client, waiting);
    const state = mcpReq.requestState();
    const rounds =
      typeof state === "string" && state.startsWith(STATE_PREFIX)
        ? waiting.get(state)
        : new MultiRoundCall(waiting, work);
    if (rounds) return (await rounds.next(context, progress)) as Value | InputRequiredResult;
    throw new ProtocolError(ProtocolErrorCode.InvalidParams, "That question is closed, and the call was not repeated.");
  } finally {
    stop();
  }
}
