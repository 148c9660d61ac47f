import { isStillRunning, processStatus } from "../../common/process/procfs.js";
import type { Client } from "../client.js";
import { supervisorChainOf } from "../exec/lineage.js";
import type { DecisionBasis } from "../pipeline/plan.js";
import { newOrigin } from "../undo/active-command.js";
import { SleepWatch, sleepStateOf } from "../undo/process-activity.js";
import type { Writer } from "./workspace-writers.js";

/** A stdio server can write between its calls too. `root` is its first process. */
export function serverWriter(
  root: number,
  { call, tool }: Pick<DecisionBasis, "call" | "tool">,
  upstream: { readonly client: Client },
  sandboxes: Writer["sandboxes"],
): Writer {
  const status = processStatus(root);
  // Its parent adopts its orphans.
  const [top = root] = supervisorChainOf(root);
  const sleep = new SleepWatch(() => sleepStateOf([top], () => false));
  const command = `${tool}* (between calls)`;
  const origin = newOrigin({ kind: "command", command, call, principal: upstream.client.principal });
  const isGone = (): boolean => !status || !isStillRunning(status);
  return {
    client: () => upstream.client,
    origin: () => origin,
    isGone,
    isCallWaiting: () => false,
    mayHaveWritten: () => sleep.mayHaveRun(),
    sample: () => [sleep.sample()],
    sandboxes,
  };
}
