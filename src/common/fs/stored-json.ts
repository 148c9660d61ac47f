import type { z } from "zod";
import { runAsRoot } from "../impersonation.js";
import { tryOrUndefined } from "../process/procfs.js";
import { readRegularFile } from "./regular-files.js";

const MAX_BYTES = 1024 * 1024;

/** One of the daemon's own small records. Undefined if it is absent, damaged or of another version. */
export const readStored = <T>(file: string, schema: z.ZodType<T>): T | undefined =>
  runAsRoot(() => tryOrUndefined(() => schema.parse(JSON.parse(readRegularFile(file, MAX_BYTES)))));
