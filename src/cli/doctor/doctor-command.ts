import { Command } from "commander";
import { describeForwarding, forwardingStatus } from "../../audit/export/forwarding-status.js";
import { messageOf } from "../../common/errors.js";
import { EXIT_FAILED_CHECK } from "../../common/exit-codes.js";
import { explainDiskError, probeWrite } from "../../common/fs/disk-health.js";
import { makePrivateDirectory } from "../../common/fs/private-files.js";
import { locationsOf } from "../../common/locations.js";
import { print, printJson } from "../../common/output.js";
import { tryOrUndefined } from "../../common/process/procfs.js";
import { plural } from "../../common/text/format.js";
import { printable } from "../../common/text/printable.js";
import { daemonLogFile } from "../../daemon/client/launch.js";
import { serviceInputs } from "../../gateway/service-inputs.js";
import { loadPolicy, type PolicyInputs } from "../../policy/load/load-policy.js";
import { isRootOrHome } from "../client-flags.js";
import { daemonHealth } from "../daemon/daemon-health.js";
import { describeFrozen } from "../daemon/freeze-commands.js";
import { withPolicyOptions } from "../options.js";
import { currentUser, effectivePolicyInputs } from "../policy/effective-inputs.js";
import { enforcementFindings } from "./enforcement-findings.js";

export interface Finding {
  /** Where it is not that of its check. */
  readonly name?: string;
  readonly status: "ok" | "warning" | "failed";
  readonly detail: string;
}

interface Check {
  readonly name: string;
  /** What to do if `run` throws. */
  readonly remedy?: string;
  run(inputs: PolicyInputs): Finding[] | Promise<Finding[]>;
}

const ok = (detail: string): Finding => ({ status: "ok", detail });
const warning = (detail: string): Finding => ({ status: "warning", detail });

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
    remedy: "No command runs until it can be written. Mend that folder, or set PTYGATE_HOME to another.",
    run({ tightensOnly: isServed }) {
      if (isServed) return [ok("The service keeps the log. `ptygate audit log` shows your part of it.")];
      const { audit, keys } = locationsOf(process.env);
      for (const folder of [audit, keys]) {
        try {
          makePrivateDirectory(folder);
          probeWrite(folder);
        } catch (error) {
          const fault = explainDiskError(error, folder);
          if (!fault) throw error;
          return [{ status: "failed", detail: `The log cannot be written: ${fault.why}` }];
        }
      }
      return [ok(`${audit} can be written. \`ptygate audit verify\` checks the log in it.`)];
    },
  },
  {
    name: "forwarding",
    async run({ tightensOnly: isServed }) {
      const state = isServed ? undefined : await forwardingStatus(locationsOf(process.env));
      if (!state) return [];
      // A warning at most: calls go on whatever becomes of the collector.
      const isSound = !state.error && state.missed === 0 && state.warnings.length === 0;
      return [(isSound ? ok : warning)(describeForwarding(state).join("\n"))];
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
      if (
        inputs.tightensOnly
          ? !tryOrUndefined(() => serviceInputs(inputs, currentUser()))
          : isRootOrHome(inputs.workspace)
      )
        findings.push(warning(`Started in ${inputs.workspace}, ptygate needs --workspace.`));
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
      const faults = clients.flatMap(({ policy_fault }) => (policy_fault ? [warning(policy_fault)] : []));
      if (frozen) faults.push(warning(describeFrozen(frozen)));
      faults.push(...problems);
      if (problems.some(({ name }) => name === "daemon")) return faults;
      if (service) {
        const lacking = roles.includes("agent") ? [] : [warning("You lack the role agent, so it runs none of yours.")];
        return [ok(`The host's service answers, as process ${pid}.`), ...lacking, ...faults];
      }
      return [
        ok(`Process ${pid} answers. One started by a client logs to ${daemonLogFile(locationsOf(process.env))}.`),
        ...faults,
      ];
    },
  },
];

async function findingsOf(
  { name, remedy = "", run }: Check,
  inputs: PolicyInputs,
): Promise<(Finding & { name: string })[]> {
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
  const checks = [...general.flat(), ...findings];
  const isHealthy = checks.every(({ status }) => status !== "failed");
  if (!isHealthy) process.exitCode = EXIT_FAILED_CHECK;
  if (json) return printJson({ ok: isHealthy, enforcement, checks });
  for (const { status, name, detail } of checks) {
    print(
      `${status.padEnd(9)}${name.padEnd(13)}${detail
        .split("\n")
        .map(printable)
        .join(`\n${" ".repeat(22)}`)}`,
    );
  }
}

export const doctorCommand = (): Command =>
  withPolicyOptions(new Command("doctor"))
    .description("check what this machine can enforce, and how to mend what it cannot")
    .option("--json", "print JSON")
    .action(doctor);
