// The user's own programs that hand out tokens. They run outside any sandbox, so nothing of the agent's may reach them.
import { delimiter, isAbsolute } from "node:path";
import { type Environment, SYSTEM_PATH } from "../../common/locations.js";
import { runChild } from "../../common/process/children.js";
import type { CredentialOwner } from "../broker.js";

/** A keyring may have to be unlocked on the desktop first. */
const TIMEOUT_MS = 60_000;
const KEEP_MS = 60_000;
const MAX_KEPT = 100;

/** A client that was started in a project can have these point into it. */
const LOADS_CODE = /^(?:LD_|DYLD_|PYTHON|NODE_(?:OPTIONS|PATH)|PERL|RUBY|BASH_ENV$|ENV$|GIT_(?!CONFIG_|SSL_))/;

const NO_PROMPT = {
  GIT_TERMINAL_PROMPT: "0",
  GIT_ASKPASS: "",
  SSH_ASKPASS: "",
  GCM_INTERACTIVE: "never",
  GH_PROMPT_DISABLED: "1",
  GH_NO_UPDATE_NOTIFIER: "1",
};

export interface ProgramOptions {
  readonly env?: Environment;
  readonly input?: string;
  readonly cwd?: string;
  readonly timeoutMs?: number;
}

/** What the installed program prints. Undefined if it is missing or fails. */
export async function outputOf(
  owner: CredentialOwner,
  name: string,
  args: readonly string[],
  { env, input, cwd = "/", timeoutMs = TIMEOUT_MS }: ProgramOptions = {},
): Promise<string | undefined> {
  const program = owner.trustedProgram(name);
  if (!program) return undefined;
  const folders = (owner.env.PATH ?? SYSTEM_PATH).split(delimiter);
  const PATH = folders.filter((folder) => isAbsolute(folder) && !owner.agentCanChange(folder)).join(delimiter);
  const own = Object.fromEntries(Object.entries(owner.env).filter(([variable]) => !LOADS_CODE.test(variable)));
  const variables = { ...own, HOME: owner.home, PWD: cwd, PATH: PATH || SYSTEM_PATH, ...NO_PROMPT, ...env };
  // The signal, unlike `timeout`, also ends the wait for a helper that outlives git and keeps its output open.
  const options = { env: variables, input, cwd, signal: AbortSignal.timeout(timeoutMs) };
  const timedOut = new Promise<undefined>((resolve) =>
    options.signal.addEventListener("abort", () => resolve(undefined)),
  );
  const result = await Promise.race([runChild(program, args, options).catch(() => undefined), timedOut]);
  return result?.code === 0 ? result.output : undefined;
}

/** Keeps what a program has answered for a minute, so that a burst of requests starts it once. */
export class RecentAnswers<T> {
  readonly #answers = new Map<string, { readonly at: number; readonly answer: Promise<T | undefined> }>();

  async get(key: string, ask: () => Promise<T | undefined>): Promise<T | undefined> {
    const known = this.#answers.get(key);
    if (known && performance.now() - known.at < KEEP_MS) return known.answer;
    if (this.#answers.size >= MAX_KEPT) this.#answers.clear();
    const answer = ask();
    this.#answers.set(key, { at: performance.now(), answer });
    if ((await answer) === undefined) this.#answers.delete(key);
    return answer;
  }
}
