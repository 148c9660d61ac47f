import { expect, test } from "vitest";
import { createRedactor } from "../../../src/redact/redactor.js";
import { Output } from "../../../src/terminal/output/output.js";
import { OutputReader } from "../../../src/terminal/output/output-reader.js";
import { OutputSources, readOf } from "../../../src/terminal/output/output-sources.js";

function readerOf(stdout, stderr) {
  const output = new Output({ cols: 80, rows: 24 }, createRedactor([]), { setPaused() {} }, undefined);
  output.append(Buffer.from(stdout));
  output.appendStderr(Buffer.from(stderr));
  const reader = new OutputReader(output, new OutputSources(output, { separateStreams: true }));
  return (query, literal, state) =>
    reader.read(readOf({ view: "new", ...query }, literal), { status: "done", ...state });
}

test("the end of a command's stdout does not bound a read of stderr", async () => {
  for (const to of [2, 20]) {
    const read = readerOf("a longer line of output\r\n", "error\n");
    expect(await read({ stream: "stderr" }, undefined, { to })).toEqual({ output: "error", cursor: 6 });
  }
});

test("both formats share what has been read, and a peek consumes nothing", async () => {
  const read = readerOf("out\r\n", "err\n");
  expect(await read({}, { until: "now", peek: true })).toMatchObject({ output: "out\nerr\n", has_more: false });
  expect(await read()).toMatchObject({ output: "out", stderr: "err" });
  expect(await read({}, { until: "now" })).toMatchObject({ output: "" });
});
