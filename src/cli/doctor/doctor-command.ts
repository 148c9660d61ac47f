import { Command } from "commander";
import { describeForwarding, forwardingStatus } from "../../audit/export/forwarding-status.js";
import { messageOf, tryOrUndefined } from "../../common/errors.js";
import { EXIT_FAILED_CHECK } from "../../common/exit-codes.js";
import { explainDiskError, probeWrite } from "../../common/fs/disk-health.js";
import { makePrivateDirectory } from "../../common/fs/private-files.js";
import { locationsOf } from "../../common/locations.js";
import { printJson, printLines } from "../../common/output.js";
import { plural } from "../../common/text/format.js";
import { daemonLogFile } from "../../daemon/client/launch.js";
import { serviceInputs } from "../../gateway/service-inputs.js";
import { loadPolicy } from "../../policy/load/load-policy.js";
import type { PolicyInputs } from "../../policy/load/sources.js";
import { isRootOrHome } from "../client-flags.js";
import { daemonHealth } from "../daemon/daemon-health.js";
import { describeFrozen } from "../daemon/freeze-commands.js";
import { withPolicyOptions } from "../options.js";
import { currentUser, effectivePolicyInputs } from "../policy/effective-inputs.js";
import type { DoctorFinding } from "./doctor-finding.js";
import { enforcementFindings } from "./enforcement-findings.js";
import { undoFindings } from "./undo-findings.js";

/** Without a `name`, it gets its check's. */
type CheckResult = Omit<DoctorFinding, "name">;

interface Check {
  readonly name: string;
  /** What to do if `run` throws. */
  readonly remedy?: string;
  run(inputs: PolicyInputs): CheckResult[] | Promise<CheckResult[]>;
}

const ok = (detail: string): CheckResult => ({ status: "ok", detail });
const warning = (detail: string): CheckResult => ({ status: "warning", detail });

const CHECKS: readonly Check[] = [
  {
    name: "terminal",
    remedy: "Reinstall ptygate on this machine, and check that /dev/ptmx and /dev/pts are there.",
    async run() {
      await (await import("../../terminal/backends/pty/pty-channel.js")).canOpenPty();
      return [ok("A program started on a PTY.")];
    },
  },
  {
    name: "audit",
    remedy: "No command runs until it can be written. Fix that folder, or set PTYGATE_HOME to another.",
    run({ tightensOnly: usesService }) {
      if (usesService) return [ok("The service keeps the log. `ptygate audit log` shows your part of it.")];
      const { audit, keys } = locationsOf(process.env);
      for (const directory of [audit, keys]) {
        try {
          makePrivateDirectory(directory);
          probeWrite(directory);
        } catch (error) {
          const cause = explainDiskError(error, directory);
          if (!cause) throw error;
          return [{ status: "failed", detail: `The log cannot be written: ${cause.why}` }];
        }
      }
      return [ok(`${audit} can be written. \`ptygate audit verify\` checks the log in it.`)];
    },
  },
  {
    name: "forwarding",
    async run({ tightensOnly: usesService }) {
      const state = usesService ? undefined : await forwardingStatus(locationsOf(process.env));
      if (!state) return [];
      // At most a warning, since calls do not depend on the collector.
      const isHealthy = !state.error && state.missed === 0 && state.warnings.length === 0;
      return [(isHealthy ? ok : warning)(describeForwarding(state).join("\n"))];
    },
  },
  {
    name: "policy",
    run(inputs) {
      const policy = loadPolicy(inputs);
      const findings = [ok(`Level ${policy.level}, with ${plural(policy.rules.all.length, "rule")}.`)];
      if (inputs.tightensOnly) findings.push(ok("It is the service's, which your own files and flags only tighten."));
      else if (policy.settings.service.required)
        findings.push({ status: "failed", detail: "It allows agents only through the service, which is not running." });
      const needsWorkspace = inputs.tightensOnly
        ? !tryOrUndefined(() => serviceInputs(inputs, currentUser()))
        : isRootOrHome(inputs.workspace);
      if (needsWorkspace) findings.push(warning(`Started in ${inputs.workspace}, ptygate needs --workspace.`));
      return [...findings, ...policy.warnings.map(warning)];
    },
  },
  {
    name: "daemon",
    remedy: "The next client starts a new daemon.",
    async run() {
      const { isRunning, status, problems } = await daemonHealth();
      if (!isRunning) return [ok("None is running. One starts with the first client."), ...problems];
      if (!status) return [...problems];
      const { pid, clients, service, roles = [], frozen } = status;
      const findings = clients.flatMap(({ policy_fault }) => (policy_fault ? [warning(policy_fault)] : []));
      if (frozen) findings.push(warning(describeFrozen(frozen)));
      findings.push(...problems);
      if (problems.some(({ name }) => name === "daemon")) return findings;
      if (service) {
        const lacking = roles.includes("agent") ? [] : [warning("You lack the role agent, so it runs none of yours.")];
        return [ok(`The host's service answers, as process ${pid}.`), ...lacking, ...findings];
      }
      const logFile = daemonLogFile(locationsOf(process.env));
      return [ok(`Process ${pid} answers. One started by a client logs to ${logFile}.`), ...findings];
    },
  },
  {
    name: "clients",
    run: async ({ workspace, env }) => (await import("./client-findings.js")).clientFindings(workspace, env),
  },
];

async function findingsOf({ name, remedy = "", run }: Check, inputs: PolicyInputs): Promise<DoctorFinding[]> {
  try {
    return (await run(inputs)).map((finding) => ({ name, ...finding }));
  } catch (error) {
    return [{ name, status: "failed", detail: `${messageOf(error)}\n${remedy}`.trim() }];
  }
}

async function doctor({ json }: { json?: boolean }, command: Command): Promise<void> {
  const inputs = await effectivePolicyInputs(command);
  const [general, { findings, enforcement }] = await Promise.all([
    Promise.all(CHECKS.map((check) => findingsOf(check, inputs))),
    enforcementFindings(inputs),
  ]);
  // Last, since it may start a daemon.
  const checks = [...general.flat(), ...(await undoFindings(inputs, general.flat())), ...findings];
  const isHealthy = checks.every(({ status }) => status !== "failed");
  if (!isHealthy) process.exitCode = EXIT_FAILED_CHECK;
  if (json) return printJson({ ok: isHealthy, enforcement, checks });
  for (const { status, name, detail } of checks) {
    const heading = status.padEnd(9) + name.padEnd(13);
    printLines(detail.split("\n").map((line, index) => (index === 0 ? heading : " ".repeat(22)) + line));
  }
}

export const doctorCommand = (): Command =>
  withPolicyOptions(new Command("doctor"))
    .description("check what this machine can enforce, and how to fix what it cannot")
    .option("--json", "print JSON")
    .action(doctor);
