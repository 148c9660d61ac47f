import { join } from "node:path";

/** The machine's own hold sockets that run commands outside the gate, so each sandbox gets others in their place. */
export const SCRATCH_ROOTS: readonly string[] = ["/tmp", "/var/tmp", "/dev/shm"];

export const scratchFor = (root: string, folder: string): string => join(folder, root.replaceAll("/", "-").slice(1));
