import { spawn } from "node:child_process";
import { join } from "node:path";
import { expect } from "vitest";
import { onCleanup } from "../cleanup.js";
import { scratchFolder } from "../scratch.js";
import { operatorOf } from "./operator.js";
import { transcript } from "./site.js";

export const CORE_WORDS =
  /(?<!\.)\bterminal_(run|open|send|read|secret|control|list|close)\b|policy_check|workspace_undo/;
export const CONFIRM = "confirm_dangerous_command";
export const PROMPT = "[$#] $";

/** A client of one toolset. No answer that it gets may name a tool that it does not have. */
export async function agentOf(place, toolset, { name, ...options } = {}) {
  const args = name ? ["--name", name] : [];
  const { client } = await place.connect({ ...options, args: ["--toolset", toolset, ...args] });
  async function ask(tool, args = {}) {
    const { content, isError } = await client.callTool({ name: tool, arguments: args });
    const [text, notice] = content.map((part) => part.text);
    expect(`${text} ${notice}`).not.toMatch(CORE_WORDS);
    const isJson = /^(\{"|\[\{|\[\]$)/.test(text);
    return { value: isJson ? JSON.parse(text) : text, notice, isError };
  }
  const expecting = (isError) => async (name, args) => {
    const answer = await ask(name, args);
    expect(answer, JSON.stringify(answer)).toMatchObject({ isError });
    return answer.value;
  };
  const call = expecting(false);
  async function approve({ status, approval_id }) {
    expect(status).toBe("needs_approval");
    await operatorOf(place).approve({ approval_id });
    return call(CONFIRM, { approval_id });
  }
  return { client, ask, call, fail: expecting(true), approve };
}

/** A serial line with `program` at its other end. */
export async function serialDevice(program) {
  const device = join(scratchFolder(), "ttyTEST");
  const socat = spawn("socat", ["-d", "-d", `pty,link=${device},raw,echo=0`, `exec:${program},pty,stderr,setsid,ctty`]);
  onCleanup(() => socat.kill());
  const log = transcript();
  socat.stderr.on("data", log.add);
  await log.next(/starting data transfer/);
  return device;
}
