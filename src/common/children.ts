import { openSync } from "node:fs";

const privateDescriptors = new Set<number>();
let nullDescriptor: number | undefined;

/**
 * node-pty leaves a terminal's master open across exec, so any child of the daemon could type into it.
 * Returns the function to call once the descriptor is closed.
 */
export function keepFromChildren(descriptor: number): () => void {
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
