import { basename } from "node:path";
import type { Terminal } from "../terminal.js";

export type Activity = "at_prompt" | "password_prompt" | "confirmation" | "pager" | "running" | "unknown";

const PAGERS = /^(?:less|more|most|pager)$/;
const PAGER_PROMPT = /--\s?more\s?--|\(END\)|^:$/i;
const YES_OR_NO = /[[(]\s*(?:y(?:es)?\s*\/\s*no?\b|confirm\])|\b(?:continue|proceed|are you sure)\b.*\?/i;

/** What a terminal is doing. `prompt` is the line at which a program waits, if one does. */
export async function activityOf(terminal: Terminal, prompt: string | undefined): Promise<Activity> {
  if (terminal.state === "exited") return "unknown";
  if (terminal.state === "ready") return "at_prompt";
  const password = await terminal.human.passwordPrompt();
  if (password && (password.isVerified || !YES_OR_NO.test(password.line))) return "password_prompt";
  if (prompt === undefined) return "running";
  const isPaging = terminal.reader().programs.some(([program = ""]) => PAGERS.test(basename(program)));
  if (isPaging || PAGER_PROMPT.test(prompt)) return "pager";
  if (YES_OR_NO.test(prompt)) return "confirmation";
  return prompt === "" ? "running" : "at_prompt";
}
