import { INSPECTION, type Result } from "../../../gateway/result.js";

type Activity = "at_prompt" | "password_prompt" | "confirmation" | "pager" | "running" | "unknown";

const PAGERS = ["less", "more", "most", "pager"];
const PAGER_PROMPT = /--\s?more\s?--|\(END\)|^:$/i;
const YES_OR_NO = /[[(]\s*(?:y(?:es)?\s*\/\s*no?\b|confirm\])|\b(?:continue|proceed|are you sure)\b.*\?/i;

function activityOf({ prompt, [INSPECTION]: inspection }: Result): Activity {
  if (!inspection || inspection.state === "exited") return "unknown";
  const { state, password, programs } = inspection;
  if (state === "ready") return "at_prompt";
  if (password && (password.isVerified || !YES_OR_NO.test(password.line))) return "password_prompt";
  if (prompt === undefined) return "running";
  if (programs.some((name) => PAGERS.includes(name)) || PAGER_PROMPT.test(prompt)) return "pager";
  if (YES_OR_NO.test(prompt)) return "confirmation";
  return prompt === "" ? "running" : "at_prompt";
}

/** Classifies the result of `Gateway.inspect` into the original's states. `prompt` is the line that waits for input. */
export function classify(result: Result): { activity: Activity; prompt?: string } {
  const activity = activityOf(result);
  if (activity === "running" || activity === "unknown") return { activity };
  return { activity, prompt: result.prompt ?? result[INSPECTION]?.lastLine };
}
