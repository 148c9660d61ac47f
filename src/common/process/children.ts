import { type SpawnOptions, spawn } from "node:child_process";
import { once } from "node:events";
import { openSync } from "node:fs";
import { text } from "node:stream/consumers";

const privateDescriptors = new Set<number>();
let nullDescriptor: number | undefined;

/**
 * node-pty leaves a terminal's master open across exec, so any child of the daemon could type into it.
 * Returns the function to call once the descriptor is closed.
 */
export function hideFromChildren(descriptor: number): () => void {
  privateDescriptors.add(descriptor);
  return () => void privateDescriptors.delete(descriptor);
}

type Stream = "pipe" | "ignore" | number;

/** The `stdio` option for every child of the daemon: the given streams, and /dev/null over each private descriptor. */
export function childStdio(...streams: [Stream, Stream, Stream]): Stream[] {
  const stdio: (Stream | undefined)[] = [...streams];
  for (const descriptor of privateDescriptors) {
    nullDescriptor ??= openSync("/dev/null", "r");
    stdio[descriptor] = nullDescriptor;
  }
  return Array.from(stdio, (stream) => stream ?? "ignore");
}

/**
 * Runs a program until it exits, with text or a descriptor as its `input`. `code` is null if it was killed, as by
 * `timeout`. Rejects if it cannot start, or on `signal`.
 */
export async function runChild(
  program: string,
  args: readonly string[],
  {
    input = "",
    ...options
  }: Pick<SpawnOptions, "cwd" | "env" | "timeout" | "signal"> & { readonly input?: string | number },
): Promise<{ output: string; code: number | null }> {
  const child = spawn(program, args, {
    ...options,
    stdio: childStdio(typeof input === "number" ? input : "pipe", "pipe", "ignore"),
    killSignal: "SIGKILL",
  });
  child.stdin?.on("error", () => undefined).end(input);
  const [output, [code]] = await Promise.all([child.stdout ? text(child.stdout) : "", once(child, "close")]);
  return { output, code };
}
