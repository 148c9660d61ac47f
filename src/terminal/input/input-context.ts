import type { Channel } from "../channel.js";
import type { Output } from "../output/output.js";
import type { DrivenShell } from "../shell/driven-shell.js";
import type { ExitStatus } from "../terminal-types.js";
import type { ForegroundPoller } from "../wait/foreground-poller.js";
import type { InputQueue } from "./input-queue.js";

/** The parts of a terminal that a human's input depends on. */
export interface InputContext {
  readonly channel: Channel;
  readonly output: Output;
  readonly shell: DrivenShell | undefined;
  readonly poller: ForegroundPoller;
  readonly inputQueue: InputQueue;
  readonly exitStatus: ExitStatus | undefined;
  readonly idle: boolean;
}
