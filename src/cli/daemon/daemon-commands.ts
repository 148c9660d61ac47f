import { Command } from "commander";
import { GateError } from "../../common/errors.js";
import { EXIT_BAD_USAGE, EXIT_FAILED_CHECK } from "../../common/exit-codes.js";
import { locationsOf, SERVICE_LOCATIONS } from "../../common/locations.js";
import { print, printJson, printLines } from "../../common/output.js";
import { plural } from "../../common/text/format.js";
import { printable } from "../../common/text/printable.js";
import { startFailure } from "../../daemon/client/launch.js";
import type { DaemonStatus } from "../../daemon/sockets/protocol.js";
import { tokenCommand } from "../token-command.js";
import { daemonHealth } from "./daemon-health.js";
import { describeFrozen, freezeCommands } from "./freeze-commands.js";
import { isServiceRunning } from "./human-client.js";
import { NO_DAEMON, stopDaemon } from "./stop-daemon.js";

async function serve({ system }: { system?: boolean }): Promise<void> {
  const [{ startDaemon }, { loadPolicy }, { becomeService }, { SYSTEM_ONLY }] = await Promise.all([
    import("../../daemon/daemon.js"),
    import("../../policy/load/load-policy.js"),
    import("../../daemon/service/startup.js"),
    import("../../daemon/settings.js"),
  ]);
  if (await isServiceRunning())
    throw new GateError("busy", { what: "This host's service is running.", next: "See `ptygate status`." });
  if (system) await becomeService();
  const locations = system ? SERVICE_LOCATIONS : locationsOf(process.env);
  // Each client brings its own workspace and flags. This checks the layers that they all share.
  const { settings } = loadPolicy({ env: system ? SYSTEM_ONLY : process.env, workspace: locations.run });
  const daemon = await startDaemon(locations, { exitsWhenIdle: false, logLevel: settings.log.level }).catch((error) => {
    throw startFailure(error, locations);
  });
  const next = "See `ptygate status`, or `ptygate stop`.";
  if (!daemon) throw new GateError("busy", { what: "A daemon is already running.", next });
  const { error } = daemon.network.http;
  if (error) daemon.stop("a setting under [http]");
  await daemon.stopped;
  if (error) process.stderr.write(`ptygate: ${printable(error.message)}\n`);
  process.exit(error ? EXIT_BAD_USAGE : daemon.hasFailed ? EXIT_FAILED_CHECK : undefined);
}

function printStatus(status: DaemonStatus): void {
  const { pid, version, started_at, clients, terminals, pending_approvals } = status;
  const { console: web, http, limits, service, roles = [], frozen } = status;
  printLines([
    `ptygate ${version} has run as process ${pid} since ${started_at}.`,
    service && `It is this host's service. Your roles: ${roles.join(", ") || "none"}`,
    frozen && describeFrozen(frozen),
    `This machine can enforce: ${status.enforcement.join(", ")}`,
    web?.url && `The web console is at ${web.url}. \`ptygate console\` signs you in.`,
    web?.fault,
    http?.url && `MCP over HTTP is at ${http.url}`,
    http?.fault,
    limits?.shared && "Rate limits are shared through Redis.",
    limits?.fault,
    `${plural(clients.length, "client")}, ${plural(terminals, "terminal")}, ${plural(pending_approvals, "waiting request")}`,
    ...clients.flatMap(({ principal, workspace, level, enforcement, undo, policy_fault }) => [
      `  ${principal} in ${workspace}, at level ${level}, with ${enforcement.join(", ")}`,
      undo === false && "    Undo is off, so what its commands change is not recorded.",
      policy_fault && `    The last good policy is in force: ${policy_fault}`,
    ]),
  ]);
}

async function status({ json }: { json?: boolean }): Promise<void> {
  const { isRunning, pid = null, status: state, problems } = await daemonHealth();
  if (json) printJson({ running: isRunning, pid, ...state, problems });
  else {
    if (state) printStatus(state);
    else if (!isRunning) print(NO_DAEMON);
    for (const { status, detail } of problems)
      print(printable(`${status === "failed" ? "Error" : "Warning"}: ${detail}`));
  }
  if (!state || problems.some((problem) => problem.status === "failed")) process.exitCode = EXIT_FAILED_CHECK;
}

export const daemonCommands = (): Command[] => [
  new Command("serve")
    .description("run the daemon in the foreground")
    .option("--system", "as root: be this host's service, for all its users")
    .action(serve),
  new Command("status").description("show the daemon's state").option("--json", "print JSON").action(status),
  new Command("stop").description("end the daemon, and its terminals that are not in tmux").action(stopDaemon),
  ...freezeCommands(),
  tokenCommand(),
];
