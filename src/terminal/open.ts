import { mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { join } from "node:path";
import { GateError } from "../common/errors.js";
import { visible } from "../common/visible.js";
import { makeErrorPipe } from "./backends/error-pipe.js";
import { openPty } from "./backends/pty.js";
import { prepareLaunch } from "./launch.js";
import { LiveTerminal } from "./live-terminal.js";
import type { OpenTerminal } from "./terminal.js";

/** Start-up files that take longer, or ask a question, leave the terminal `running`, to be read and answered. */
const START_UP_MS = 15_000;
const SHOWN_BYTES = 600;

export const openTerminal: OpenTerminal = async ({ request }, options) => {
  mkdirSync(options.folder, { recursive: true, mode: 0o700 });
  const folder = mkdtempSync(join(options.folder, "terminal-"));
  let terminal: LiveTerminal;
  try {
    const launch = prepareLaunch(request, options, folder);
    if (launch.errorPipe) await makeErrorPipe(launch.errorPipe);
    terminal = new LiveTerminal(openPty, launch, options);
  } catch (error) {
    rmSync(folder, { recursive: true, force: true });
    throw error;
  }
  if (!terminal.isShell) return terminal;

  const wait = { waitMs: START_UP_MS, signal: new AbortController().signal, maxBytes: SHOWN_BYTES };
  const { status, exit_code, output } = await terminal.started(wait);
  if (status !== "exited") return terminal;
  await terminal.close();
  throw new GateError("unavailable", {
    what: "No terminal was opened.",
    why: `The shell ended with code ${exit_code} before its first prompt${output ? `, after "${visible(output)}"` : ""}.`,
    next: "Look for an exit or exec in its start-up files, or choose another shell.",
  });
};
