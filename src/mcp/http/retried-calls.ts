// Since revision 2026-07-28 a client whose stream breaks makes the call again, under a new id. Nothing marks it as a
// retry, so a call counts as one when the same call lost its connection a moment ago.
import { digestOf } from "../../common/digests.js";
import { joinSentences } from "../../common/text/format.js";
import type { Result } from "../../gateway/result.js";
import type { Tool, ToolAnswer } from "../tool.js";

const RETRY_WINDOW_MS = 60_000;
const MAX_ATTEMPTS = 32;

const NOT_RUN_AGAIN =
  "The same call lost its connection a moment ago, so this one was taken for its repeat and not run.";
export const REPEAT_REFUSED: string = `${NOT_RUN_AGAIN} The first may have had its effect. Make it once more to run it again.`;
const REPEAT_ANSWERED = `${NOT_RUN_AGAIN} This is the first one's result. Make it once more to run it again.`;

export interface Attempt {
  readonly key: string;
  /** Absent for a tool of an upstream server. */
  answer?: Promise<ToolAnswer>;
}

export function attemptOf({ _meta, ...params }: Record<string, unknown>): Attempt {
  return { key: digestOf(params) };
}

function asRepeated(answer: ToolAnswer): ToolAnswer {
  const { value, notice } = answer;
  if (typeof value === "string" || Array.isArray(value))
    return { ...answer, notice: joinSentences(notice, REPEAT_ANSWERED) };
  return { ...answer, value: { ...value, warning: joinSentences((value as Result).warning, REPEAT_ANSWERED) } };
}

/** Wraps `tool` to record its answer in `attempt`. A retry gets the answer of `earlier`, unless that call was held. */
export const runningOnce = (tool: Tool, attempt: Attempt, earlier: Attempt | undefined): Tool => ({
  ...tool,
  async call(context, args) {
    const run = (): Promise<ToolAnswer> => tool.call(context, args);
    const before = earlier?.answer;
    attempt.answer = before?.then((answer) => (answer.isHeld ? run() : answer)) ?? run();
    const answer = await attempt.answer;
    return answer === (await before) ? asRepeated(answer) : answer;
  },
});

/** One principal's calls whose answers were never delivered. */
export class DisconnectedCalls {
  readonly #attempts = new Set<Attempt>();

  add(attempt: Attempt): void {
    const [oldest] = this.#attempts.add(attempt);
    if (oldest && this.#attempts.size > MAX_ATTEMPTS) this.#attempts.delete(oldest);
    setTimeout(() => this.#attempts.delete(attempt), RETRY_WINDOW_MS).unref();
  }

  /** Each disconnected call matches one retry. */
  take({ key }: Attempt): Attempt | undefined {
    const earlier = [...this.#attempts].find((attempt) => attempt.key === key);
    if (earlier) this.#attempts.delete(earlier);
    return earlier;
  }
}
