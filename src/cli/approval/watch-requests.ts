import { EventEmitter, once } from "node:events";
import { GateError } from "../../common/errors.js";
import { onLines } from "../../common/line-reader.js";
import { print, printStderr, safeJson } from "../../common/output.js";
import { daemonGone, readReply } from "../../daemon/sockets/protocol.js";
import type { OperatorApprovalView } from "../../gateway/human/authorized-operator-api.js";
import { callAboutRequest, connectOrStartDaemon, sendToDaemon } from "../daemon/human-client.js";
import { Keyboard } from "../keyboard.js";
import { nextView, promptForAnswer } from "./prompt-for-answer.js";
import { showApproval } from "./show-approval.js";

/** The ids of the waiting requests, kept current until the daemon exits. */
class RequestQueue extends EventEmitter<{ change: [] }> {
  #ids: readonly string[] = [];
  readonly #seen = new Set<string>();
  #end: { error?: unknown } | undefined;

  async follow(): Promise<() => void> {
    const socket = await connectOrStartDaemon();
    const finish = (error?: unknown): void => {
      this.#end ??= { error };
      this.#ids = [];
      this.emit("change");
    };
    onLines(socket, (line) => {
      try {
        this.#ids = readReply<string[]>(line);
        this.emit("change");
      } catch (error) {
        finish(error);
      }
    });
    socket.once("close", () => finish(daemonGone(socket, "The daemon has stopped.")));
    sendToDaemon(socket, { op: "watch" });
    return () => {
      finish();
      socket.destroy();
    };
  }

  /** The next request not yet seen, or undefined once the watch was ended. */
  async next(): Promise<string | undefined> {
    for (;;) {
      if (this.#end?.error) throw this.#end.error;
      if (this.#end) return undefined;
      const id = this.#ids.find((other) => !this.#seen.has(other));
      if (id !== undefined) return this.#seen.add(id) && id;
      await once(this, "change");
    }
  }

  /** Aborts when the request no longer waits. */
  settled(id: string): AbortSignal {
    const settled = new AbortController();
    const check = (): void => {
      if (this.#ids.includes(id)) return;
      this.off("change", check);
      settled.abort();
    };
    this.on("change", check);
    return settled.signal;
  }
}

/** Prints a request, and again whenever its loss changes. */
async function listWhileWaiting(first: OperatorApprovalView, settled: AbortSignal, json?: boolean): Promise<void> {
  for (let view: OperatorApprovalView | undefined = first; view; view = await nextView(view, settled, true)) {
    if (json) print(safeJson(view));
    else showApproval(view, process.stdout);
  }
}

/** Shows each request as it arrives. At a keyboard it takes the answers too. */
export async function watchRequests({ json }: { json?: boolean }): Promise<void> {
  const queue = new RequestQueue().setMaxListeners(0);
  const end = await queue.follow();
  const keyboard = process.stdin.isTTY && !json ? new Keyboard() : undefined;
  keyboard?.closed.addEventListener("abort", end);
  printStderr("Waiting for requests. Ctrl+C ends this.");
  try {
    for (let id = await queue.next(); id !== undefined; id = await queue.next()) {
      const settled = queue.settled(id);
      try {
        const view = await callAboutRequest({ op: "view", id, isListing: !keyboard });
        if (!keyboard) void listWhileWaiting(view, settled, json);
        else {
          process.stderr.write("\x07\n");
          const decided = await promptForAnswer(keyboard, view, settled);
          const unanswered = settled.aborted ? "needs no answer here any more" : "stays open";
          printStderr(`Request ${id} ${decided ? `is ${decided}` : unanswered}.`);
        }
      } catch (error) {
        if (!(error instanceof GateError)) throw error;
        printStderr(error.message);
      }
    }
  } finally {
    keyboard?.close();
    end();
  }
}
