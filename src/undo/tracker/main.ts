// The change tracker of one workspace. It is a process, and not a thread, so that it has only its user's rights, can
// change its working directory, and takes nothing with it if it fails.
import { writeFileSync } from "node:fs";
import { GateError, messageOf, tryOrUndefined } from "../../common/errors.js";
import { onLines } from "../../common/line-reader.js";
import { Inotify } from "../inotify.js";
import { type ArgumentsOf, TRACKER_DESCRIPTORS, type TrackerReply, type TrackerRequest } from "../protocol.js";
import { statsOf } from "../working-directory.js";
import { Tracker } from "./tracker.js";

let tracker: Tracker | undefined;
let storeDirectory = "";

function trackerFor({ args }: TrackerRequest): Tracker {
  if (tracker) {
    if (!statsOf(`${storeDirectory}/changes`)) throw new Error("its store was deleted");
    return tracker;
  }
  const { settings, store, hasInotify } = args as ArgumentsOf<"start">;
  storeDirectory = store ?? `/proc/${process.pid}/fd/${TRACKER_DESCRIPTORS.store}`;
  tracker = new Tracker(settings, storeDirectory, hasInotify ? Inotify.open(TRACKER_DESCRIPTORS.inotify) : undefined);
  return tracker;
}

/** Any error but a refusal may have left the index half updated, and ends the process. The next one starts from the disk. */
function answer(request: TrackerRequest): TrackerReply {
  const current = trackerFor(request);
  current.begin(request);
  try {
    const value = current[request.op](request.args as never);
    return { value, ...current.end(request) };
  } catch (error) {
    if (!(error instanceof GateError)) throw error;
    return { error: { code: error.code, message: error.message }, ...current.end(request) };
  }
}

process.umask(0o077);
process.title = "ptygate-tracker";
// The daemon ends it by closing its stdin, after the last checkpoint.
for (const signal of ["SIGINT", "SIGHUP"]) process.on(signal, () => undefined);
process.stdin.on("close", () => process.exit());
process.on("uncaughtException", (error) => {
  process.stderr.write(messageOf(error));
  process.exit(1);
});
onLines(process.stdin, (line) => {
  const reply = answer(JSON.parse(line));
  // The daemon may have been killed, and the store must still be completed.
  tryOrUndefined(() => writeFileSync(1, `${JSON.stringify(reply)}\n`));
  tracker?.afterReply();
});
