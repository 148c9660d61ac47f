// Loaded into the daemon. Only after a collection does the heap's size say what is kept.
import { setImmediate } from "node:timers/promises";
import { writeHeapSnapshot } from "node:v8";

process.on("message", async ({ snapshot }) => {
  globalThis.gc();
  // Buffers and native handles are let go of in a later turn.
  await setImmediate();
  globalThis.gc();
  const usage = process.memoryUsage();
  if (snapshot) writeHeapSnapshot(snapshot);
  process.send?.(usage);
});
