// Loaded into the daemon. Only after a collection does the heap's size say what is kept.
import { setImmediate, setTimeout } from "node:timers/promises";
import { getHeapCodeStatistics, writeHeapSnapshot } from "node:v8";

process.on("message", async ({ snapshot }) => {
  globalThis.gc();
  // Buffers and native handles are released in a later turn.
  await setImmediate();
  globalThis.gc();
  const { code_and_metadata_size, bytecode_and_metadata_size } = getHeapCodeStatistics();
  const usage = { ...process.memoryUsage(), code: code_and_metadata_size + bytecode_and_metadata_size };
  if (snapshot) {
    writeHeapSnapshot(snapshot);
    // That stops the daemon for seconds, and the timeouts that then fire would hit the next round's requests.
    await setTimeout(2000);
  }
  process.send?.(usage);
});
