import { closeSync } from "node:fs";
import { drainDescriptor } from "../../../common/fs/descriptor-reads.js";
import { processCwd, processStatus, sendSignal } from "../../../common/process/procfs.js";
import type { Supervisor } from "../../../sandbox/supervisor/supervisor.js";
import type { Foreground, LineModes } from "../../channel.js";
import { openSlave, runSystemTool } from "./descriptors.js";
import { foregroundOf } from "./foreground.js";

/** The base of the PTY and tmux channels: what the kernel exposes about a local terminal, whoever owns its master. */
export abstract class LocalChannel {
  abstract readonly pid: number;
  protected abstract readonly device: string;
  protected abstract readonly supervisor: Supervisor | undefined;
  /** After the terminal has closed, its device and pid may be reused. */
  protected abstract readonly isOpen: boolean;

  async signal(name: NodeJS.Signals): Promise<void> {
    const group =
      processStatus(this.pid)?.foregroundGroup ??
      Number(await runSystemTool("ps", ["-o", "tpgid=", "-p", `${this.pid}`]));
    if (group > 1 && this.isOpen) sendSignal(-group, name);
  }

  foreground(): Foreground {
    return foregroundOf(this.pid, this.device);
  }

  image(): string | undefined {
    // A program's first output can come before its supervisor has reported its pid, and `pid` is the supervisor's until then.
    if (this.supervisor && this.supervisor.root === undefined) return undefined;
    return processStatus(this.pid)?.layout;
  }

  directory(of: "foreground" | "root"): string | undefined {
    if (!this.isOpen) return undefined;
    const root = of === "foreground" ? processStatus(this.pid) : undefined;
    const leader = root?.foregroundGroup === root?.parent ? undefined : root?.foregroundGroup;
    return (leader && processCwd(leader)) || processCwd(this.pid);
  }

  takeUnread(): string {
    const descriptor = this.isOpen ? openSlave(this.device) : undefined;
    if (descriptor === undefined) return "";
    const parts: Buffer[] = [];
    const collect = (bytes: Buffer | string): void => void parts.push(Buffer.from(bytes));
    drainDescriptor(descriptor, collect, () => collect("\x04"));
    closeSync(descriptor);
    return Buffer.concat(parts).toString();
  }

  async lineModes(): Promise<LineModes | undefined> {
    if (!this.isOpen) return undefined;
    const settings = await runSystemTool("stty", [process.platform === "linux" ? "-F" : "-f", this.device, "-a"]);
    const flags = settings?.split(/\s+/);
    return flags && { echo: flags.includes("echo"), canonical: flags.includes("icanon") };
  }
}
