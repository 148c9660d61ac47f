/** On SIGUSR1 Node opens a debugger on loopback, and whoever can send a signal could then run code as the gate. */
export function disableDebuggerSignal(): void {
  process.on("SIGUSR1", () => undefined);
}

/** For a signal that comes before `refuseDebugger`: the debugger's secret address then goes to the private log alone. */
export const PRIVATE_DEBUGGER_FLAG = "--inspect-publish-uid=stderr";
