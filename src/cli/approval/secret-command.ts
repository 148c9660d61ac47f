import { Command } from "commander";
import { GateError } from "../../common/errors.js";
import { print, printFailure } from "../../common/output.js";
import { callAboutRequest } from "../daemon/human-client.js";
import { Keyboard, typeSecret } from "../keyboard.js";
import { showApproval } from "./show-approval.js";

/** Well above the longest secret, which the daemon checks. */
const MAX_PIPED_BYTES = 64 * 1024;

const ONLY_AN_ID =
  "This takes only the request's id: an argument can be read by other programs, and stays in your shell's history.";

const nothingTyped = (why: string, next: string): GateError =>
  new GateError("invalid", { what: "Nothing was typed.", why, next });

/** The first line of stdin. The decoder drops a byte order mark. */
async function pipedSecret(): Promise<string> {
  let bytes = Buffer.alloc(0);
  for await (const chunk of process.stdin) {
    bytes = Buffer.concat([bytes, chunk]);
    if (bytes.includes("\n") || bytes.length > MAX_PIPED_BYTES) break;
  }
  if (bytes.length === 0)
    throw nothingTyped("Standard input was empty.", "Pipe the secret in, or run this at a keyboard.");
  const end = bytes.indexOf("\n");
  try {
    return new TextDecoder("utf-8", { fatal: true })
      .decode(end < 0 ? bytes : bytes.subarray(0, end))
      .replace(/\r$/, "");
  } catch {
    throw nothingTyped("Standard input is not UTF-8 text.", "Save it as UTF-8, and not as UTF-16.");
  }
}

/** Resolves to whether it was typed. */
async function supply(id: string, keyboard: Keyboard | undefined): Promise<boolean> {
  const view = await callAboutRequest({ op: "view", id });
  const next = `Use \`ptygate approve ${id}\`, or deny it.`;
  if (view.kind !== "secret") throw nothingTyped(`Request ${id} asks for approval, not for a secret.`, next);
  showApproval(view, process.stderr);
  if (keyboard) return typeSecret(keyboard, id);
  await callAboutRequest({ op: "secret", id, value: await pipedSecret() });
  return true;
}

async function secret(id: string, _options: object, { args }: Command): Promise<void> {
  if (args.length > 1 || !id.startsWith("req-"))
    throw nothingTyped(ONLY_AN_ID, "Type the secret when asked, or pipe it in.");
  const keyboard = process.stdin.isTTY ? new Keyboard() : undefined;
  if (await supply(id, keyboard).finally(() => keyboard?.close())) return print("The secret was typed at that prompt.");
  printFailure(`Nothing was typed. Request ${id} stays open.`);
}

// It takes any arguments in order to refuse them itself, as the parser's message would quote them.
export const secretCommand = (): Command =>
  new Command("secret")
    .description("type a password for an agent's prompt: at the keyboard, or as the first line of stdin")
    .argument("<id>", "the request")
    .allowExcessArguments()
    .allowUnknownOption()
    .action(secret);
