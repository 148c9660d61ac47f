/** On SIGUSR1 Node opens a debugger on loopback, and whoever can send a signal could then run code as the gate. */
export function disableDebuggerSignal(): void {
  process.on("SIGUSR1", () => undefined);
}

/** For a signal that arrives before `disableDebuggerSignal`: the debugger's secret URL then goes only to the private log. */
export const PRIVATE_DEBUGGER_FLAG = "--inspect-publish-uid=stderr";
