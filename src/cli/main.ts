#!/usr/bin/env node
// A client waits for this to start, so the relay and `wrap` load next to nothing and the commands load on demand.
import { isatty } from "node:tty";
import { parseArgs } from "node:util";
import { GateError, messageOf, systemCodeOf, tryOrUndefined } from "../common/errors.js";
import { EXIT_BAD_USAGE, EXIT_FAILED_CHECK } from "../common/exit-codes.js";
import { disableDebuggerSignal } from "../common/process/debugger.js";
import { printable } from "../common/text/printable.js";
import { CLIENT_OPTIONS, type ClientFlags } from "./client-flags.js";
import { relay } from "./relay/relay.js";
import { parseWrapArguments } from "./wrap/wrap-arguments.js";

/** Undefined if the arguments contain a command, a request for help or an error. The full parser handles those. */
const clientFlags = (): ClientFlags | undefined => tryOrUndefined(() => parseArgs({ options: CLIENT_OPTIONS }).values);

disableDebuggerSignal();
// EPIPE means that the reader has exited: a client, or `head`.
process.stdout.on("error", (error) => process.exit(systemCodeOf(error) === "EPIPE" ? undefined : EXIT_FAILED_CHECK));

try {
  const flags = isatty(0) ? undefined : clientFlags();
  const wrapped = process.argv[2] === "wrap" ? parseWrapArguments(process.argv.slice(3)) : undefined;
  if (flags) await relay(flags);
  else if (wrapped) await (await import("./wrap/wrap.js")).wrap(wrapped);
  else await (await import("./program.js")).program().parseAsync();
} catch (error) {
  process.stderr.write(`ptygate: ${messageOf(error).split("\n").map(printable).join("\n")}\n`);
  const isBadUsage = error instanceof GateError && ["invalid", "not_found", "bad_config"].includes(error.code);
  process.exitCode = isBadUsage ? EXIT_BAD_USAGE : EXIT_FAILED_CHECK;
}
