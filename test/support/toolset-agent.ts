import { spawn } from "node:child_process";
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { onCleanup } from "./cleanup.js";
import { scratchFolder } from "./scratch.js";
import { site as plainSite, transcript } from "./site.js";

export const CORE_WORDS = /(?<!\.)\bterminal_(run|open|send|read|secret|control|list|close)\b|policy_check/;
export const CONFIRM = "confirm_dangerous_command";
export const PROMPT = "[$#] $";

/** A site whose tmux terminals, which outlive its daemon, are ended with the test. */
export function site(options) {
  let made;
  // Hooks run last first, so this one follows the daemon's stop.
  onCleanup(async () => {
    const entries = existsSync(made.gate) ? readdirSync(made.gate, { recursive: true, withFileTypes: true }) : [];
    for (const socket of entries.filter((entry) => entry.isSocket() && entry.name.includes("tmux"))) {
      const tmux = spawn("tmux", ["-S", join(socket.parentPath, socket.name), "kill-server"], { stdio: "ignore" });
      await new Promise((resolve) => tmux.once("close", resolve));
    }
  });
  made = plainSite(options);
  return made;
}

/** A client of one toolset. No answer that it gets may name a tool that it does not have. */
export async function agentOf(place, toolset, { args = [], ...options } = {}) {
  const { client } = await place.connect({ ...options, args: ["--toolset", toolset, ...args] });
  async function ask(name, args = {}) {
    const { content, isError } = await client.callTool({ name, arguments: args });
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
    expect(await place.cli(["approve", approval_id])).toMatchObject({ code: 0 });
    return call(CONFIRM, { approval_id });
  }
  return { client, ask, call, fail: expecting(true), approve };
}

/** A serial line with `program` at its far end. */
export async function serialDevice(program) {
  const device = join(scratchFolder(), "ttyTEST");
  const socat = spawn("socat", ["-d", "-d", `pty,link=${device},raw,echo=0`, `exec:${program},pty,stderr,setsid,ctty`]);
  onCleanup(() => socat.kill());
  const log = transcript();
  socat.stderr.on("data", log.add);
  await log.next(/starting data transfer/);
  return device;
}
