/** The public parser exposes only a copy of a sequence's parameters. */
interface XtermCore {
  registerCsiHandler(id: { final: string }, handler: (numbers: { params: Int32Array }) => boolean): unknown;
}

/**
 * xterm.js scrolls, tabs and repeats one step at a time, as often as a sequence says, so `ESC [ 999999999 S` would block
 * its process for an hour. This clamps each count to the value that already affects the whole screen.
 */
export function limitRepeatCounts(emulator: { readonly rows: number; readonly cols: number }): void {
  const core = (emulator as unknown as { _core: XtermCore })._core;
  const bounds = { LMST: () => emulator.rows, IZ: () => emulator.cols, b: () => emulator.rows * emulator.cols };
  for (const [finals, limit] of Object.entries(bounds)) {
    for (const final of finals) {
      core.registerCsiHandler({ final }, ({ params }) => {
        params[0] = Math.min(params[0] ?? 0, limit());
        return false;
      });
    }
  }
}
