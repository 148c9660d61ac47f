import { syncBuiltinESMExports } from "node:module";
import { vi } from "vitest";
import { onCleanup } from "./cleanup.js";

/** Spies on a function of `node:fs` or `node:fs/promises` for one test, including where the source imports it by name. */
export function spyOnFs(module, name) {
  const spy = vi.spyOn(module, name);
  syncBuiltinESMExports();
  onCleanup(() => {
    spy.mockRestore();
    syncBuiltinESMExports();
  });
  return spy;
}
