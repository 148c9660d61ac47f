import type { z } from "zod";
import { asService } from "./acting.js";
import { readPlain } from "./plain-files.js";
import { ifVisible } from "./processes.js";

const MAX_BYTES = 1024 * 1024;

/** One of the daemon's own small records. Undefined if it is absent, damaged or of another version. */
export const readStored = <T>(file: string, schema: z.ZodType<T>): T | undefined =>
  asService(() => ifVisible(() => schema.parse(JSON.parse(readPlain(file, MAX_BYTES)))));
