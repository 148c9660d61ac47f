import { readdirSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { vi } from "vitest";
import { Recording, recordingEvent } from "../../src/audit/recording/recording.js";
import { Retention } from "../../src/audit/write/retention.js";
import { DAY_MS } from "../../src/common/timers.js";
import { createRedactor } from "../../src/redact/redactor.js";
import { auditHome, decision, publicKeyOf, recordsOf, verifyElsewhere } from "../support/audit/audit-logs.js";

const redactor = createRedactor([]);

/** An open log with a fake clock. The kernel's clock is not faked, so file times are set explicitly. */
export function maintainedLog() {
  const home = auditHome();
  const { locations, files, errors } = home;
  const log = home.start();
  const date = (file) => utimesSync(file, new Date(), new Date());
  log.append(decision("first"));
  const firstKey = publicKeyOf(locations);

  function openRecording(terminal, onClosed = (seal) => log.tryAppend(recordingEvent(seal))) {
    const options = { folder: locations.recordings, terminal, cols: 80, rows: 24, maxBytes: 1e6, redactor, onClosed };
    const recording = new Recording({ ...options, onError: (error) => errors.push(error) });
    log.append({ type: "terminal", state: "opened", terminal, principal: "agent", recording: recording.file });
    return recording;
  }

  return {
    ...home,
    log,
    openRecording,
    async record(terminal, text = `output of ${terminal}`, onClosed = undefined) {
      const recording = openRecording(terminal, onClosed);
      recording.output(Buffer.from(text));
      await recording.close();
      date(recording.file);
      return recording.file;
    },
    /** Each day gets a command and a file of its own. */
    passDays(count) {
      for (let day = 0; day < count; day++) {
        log.append(decision("daily"));
        log.rotate();
        date(files().at(-2));
        vi.setSystemTime(Date.now() + DAY_MS);
      }
    },
    retain: (limits, forwarded = undefined) =>
      new Retention({ locations, log, limits: () => limits, forwardedSeq: () => forwarded }).run(),
    removals: () => files().flatMap((file) => recordsOf(file).filter(({ type }) => type === "retention")),
    recordings: () => readdirSync(locations.recordings).map((name) => join(locations.recordings, name)),
    /** With the first public key alone, once a checkpoint has come. */
    verify(more = { recordings: false }) {
      vi.advanceTimersByTime(1000);
      return verifyElsewhere(locations.audit, firstKey, more);
    },
  };
}
