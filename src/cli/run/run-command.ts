import { createInterface, type Interface } from "node:readline";
import { Command } from "commander";
import { advice, NAME } from "../../common/advice.js";
import { GateError } from "../../common/errors.js";
import { EXIT_FAILED_CHECK } from "../../common/exit-codes.js";
import { onLines } from "../../common/line-reader.js";
import { print, printStderr } from "../../common/output.js";
import { printable } from "../../common/text/printable.js";
import type { RenderedResult } from "../../gateway/result.js";
import { promptForAnswer } from "../approval/prompt-for-answer.js";
import { showApproval } from "../approval/show-approval.js";
import { helloOf } from "../client-flags.js";
import { callAboutRequest } from "../daemon/human-client.js";
import { Keyboard, typeSecret } from "../keyboard.js";
import { commandFromWords, inheritedFlags, withPolicyOptions } from "../options.js";
import { connectAsAgent } from "../relay/agent-connection.js";
import type { CallTool } from "./tool-caller.js";

const EXIT_INTERRUPTED = 130;
const MAX_INPUT_LINE_BYTES = 1024 * 1024;

/** Output is shown in steps of this length, and as much of it as fits in a result. */
const STEP = { wait_ms: 1000, max_bytes: 1024 * 1024 };

/** Statuses whose messages are printed separately. */
const STOPPED: readonly string[] = ["needs_approval", "denied", "error"];

const NOT_DONE: Readonly<Record<string, string>> = {
  exec: "That program did not start",
  connect: "That connection was not made",
  credential: "That credential was not used",
  secret: "Nothing was typed",
  change: "That change stays out",
};

/** Resolves to whether it was answered here. */
async function askHuman(id: string): Promise<boolean> {
  const view = await callAboutRequest({ op: "view", id });
  const nothing = NOT_DONE[view.kind] ?? "Nothing ran";
  if (!process.stdin.isTTY) {
    showApproval(view, process.stderr);
    printStderr(`${nothing}: this needs a human's approval, and there is no keyboard here to give it.`);
    return false;
  }
  const keyboard = new Keyboard();
  if (view.secret) showApproval(view, process.stderr);
  if (await (view.secret ? typeSecret(keyboard, id) : promptForAnswer(keyboard, view)).finally(() => keyboard.close()))
    return true;
  printStderr(`${nothing}.`);
  return false;
}

/** Resolves to the held call's result, or to undefined if nobody answered. */
async function resolveHeldCall(call: CallTool, id: string): Promise<RenderedResult | undefined> {
  // It may have been answered elsewhere, or have expired, and confirming reports which.
  const isResolved = await askHuman(id).catch((error) => {
    if (error instanceof GateError && error.code === "not_found") return true;
    throw error;
  });
  return isResolved ? call("confirm_dangerous_command", { approval_id: id, wait_ms: STEP.wait_ms }) : undefined;
}

/** Undefined unless the program waits for a password, which would otherwise echo as it is typed. */
async function askedForSecret(call: CallTool): Promise<RenderedResult | undefined> {
  const result = await call("terminal_secret", { wait_ms: 0 });
  return result.status === "needs_approval" ? result : undefined;
}

/** readline buffers a line of any length, so piped input is measured separately. */
function inputReader(): Interface {
  const { stdin } = process;
  const onExcess = (): (() => void) => {
    stdin.destroy(new GateError("invalid", { what: "A line of input is above 1 MB.", next: "Put it in a file." }));
    return () => undefined;
  };
  if (!stdin.isTTY) onLines(stdin, () => undefined, { maxBytes: MAX_INPUT_LINE_BYTES, onExcess });
  return createInterface({ input: stdin });
}

/** The hint in a person's terms, if it is about undo. That one is given only once, and often before the command ends. */
function undoHintOf({ hint, change = "" }: RenderedResult): string | undefined {
  const remedy = advice`${NAME.undoChange} ${change}`;
  const forAgent = remedy.toString();
  return hint?.includes(forAgent)
    ? hint.replace(forAgent, remedy.toString({ undoChange: "run ptygate undo" }))
    : undefined;
}

async function follow(call: CallTool, first: RenderedResult): Promise<number> {
  let input: { reader: Interface; lines: AsyncIterator<string> } | undefined;
  let result: RenderedResult | undefined = first;
  let lastWarning: string | undefined;
  while (result) {
    const { status, output, approval_id, code = "internal", message = "" }: RenderedResult = result;
    if (output) print(output);
    if (result.dropped_bytes) printStderr(`[${result.dropped_bytes} bytes of output are left out]`);
    if (result.warning && result.warning !== lastWarning) printStderr(result.warning);
    lastWarning = result.warning;
    const undoHint = undoHintOf(result);
    const hasNotice = !STOPPED.includes(status) && (result.rule || (status === "done" && result.hint));
    if (hasNotice) printStderr(`${message} ${undoHint ?? result.hint ?? ""}`.trim());
    else if (undoHint && status !== "denied") printStderr(undoHint);
    if (status === "done" || status === "exited") return result.exit_code ?? EXIT_FAILED_CHECK;
    if (status === "error") throw new GateError(code, { what: message, next: "" });
    if (status === "denied") {
      const byRule = `${message} Denied by rule ${result.rule}: ${result.reason} ${undoHint ?? result.hint}`.trim();
      printStderr(approval_id ? message : byRule);
      return EXIT_FAILED_CHECK;
    }
    if (status === "needs_approval") {
      // The answer is for the gate, and must not also be kept for the program's next question.
      input?.reader.close();
      input = undefined;
      result = await resolveHeldCall(call, approval_id ?? "");
    } else if (status === "running") result = await call("terminal_read", STEP);
    else {
      const asked = process.stdin.isTTY ? await askedForSecret(call) : undefined;
      if (asked) {
        result = asked;
        continue;
      }
      if (result.prompt) process.stderr.write(printable(result.prompt));
      const reader: Interface = input?.reader ?? inputReader();
      input ??= { reader, lines: reader[Symbol.asyncIterator]() };
      const line = await input.lines.next();
      result = await call("terminal_send", line.done ? { keys: ["ctrl+d"] } : { text: line.value, enter: true });
    }
  }
  return EXIT_FAILED_CHECK;
}

async function run(words: string[], { unconfined }: { unconfined?: boolean }, command: Command): Promise<void> {
  const hello = helloOf(inheritedFlags(command));
  const [{ socket }, { toolCaller }] = await Promise.all([connectAsAgent(hello), import("./tool-caller.js")]);
  const call = await toolCaller(socket);
  let terminal: string | undefined;
  const cleanUp = async (): Promise<void> => {
    if (terminal) await call("terminal_close", { terminal }).catch(() => undefined);
    socket.end();
    process.stdin.destroy();
  };
  process.once("SIGINT", () => void cleanUp().then(() => process.exit(EXIT_INTERRUPTED)));
  try {
    const first = await call("terminal_run", { command: commandFromWords(words), unconfined, ...STEP });
    terminal = first.terminal;
    process.exitCode = await follow(call, first);
  } finally {
    await cleanUp();
  }
}

export const runCommand = (): Command =>
  withPolicyOptions(new Command("run"))
    .description("try a command as an agent would, and answer for it at your own keyboard")
    .argument("<command...>", "shell text, or a program and its arguments")
    .option("--unconfined", "ask to run it outside the sandbox")
    .passThroughOptions()
    .action(run);
