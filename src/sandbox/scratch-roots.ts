import { join } from "node:path";

/** On the host these contain sockets that can run commands outside the gate, so each sandbox gets private ones. */
export const SCRATCH_ROOTS: readonly string[] = ["/tmp", "/var/tmp", "/dev/shm"];

export const scratchFor = (root: string, folder: string): string => join(folder, root.replaceAll("/", "-").slice(1));
