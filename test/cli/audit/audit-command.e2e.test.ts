import { appendFileSync, rmSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { linesOf } from "../../support/audit/audit-logs.js";
import { BUSY_DAY, request, syntheticLog } from "../../support/audit/synthetic-logs.js";
import { site, transcript } from "../../support/daemon/site.js";

test("an export to a terminal escapes the controls that JSON leaves as they are", async () => {
  const evil = "\x1b[2J\n2026\r\x9b\u202e";
  const { folder } = syntheticLog([request("c1", evil), { type: evil, [evil]: evil, inner: { evil } }]);
  const screen = site().atKeyboard(["audit", "export", folder]);
  await screen.next(/"seq":2.*\r\n/);
  expect(screen.all().replaceAll("\r\n", "")).not.toMatch(/[\p{Cc}\p{Cf}]/u);
});

test.each(["log --decision maybe", "export --format csv", "log -f --until 1h"])("%s exits 2", async (line) => {
  expect((await site().cli(["audit", ...line.split(" ")])).code).toBe(2);
});

/** Writes the day in steps, past a half-written line, into a new file, and with the older one removed. */
async function followed(line, { middle, end }) {
  const { folder, files } = syntheticLog(BUSY_DAY, { perFile: 8 });
  const [older, newer] = files.map(linesOf);
  const rest = `${older.slice(2).join("\n")}\n`;
  rmSync(files[1]);
  writeFileSync(files[0], `${older.slice(0, 2).join("\n")}\n${rest.slice(0, 50)}`);
  const child = site().start(["audit", ...line.split(" "), folder]);
  const output = transcript();
  for (const stream of [child.stdout, child.stderr]) stream.on("data", output.add);
  await output.next(/git push --force.*\n/);
  appendFileSync(files[0], rest.slice(50));
  writeFileSync(files[1], `${newer.slice(0, 3).join("\n")}\n`);
  await output.next(middle);
  rmSync(files[0]);
  appendFileSync(files[1], `${newer.slice(3).join("\n")}\n`);
  await output.next(end);
  return output.all();
}

test.concurrent.each(["log --follow --json", "export --follow"])(
  "%s gives each record once, across rotation",
  async (line) => {
    const text = await followed(line, { middle: /"seq":11/, end: /"seq":15.*\n/ });
    expect(
      text
        .trimEnd()
        .split("\n")
        .map((line) => JSON.parse(line).seq),
    ).toEqual(BUSY_DAY.map((_, index) => index + 1));
  },
);

test.concurrent("a filtered log is followed to the end of each command that it picked", async () => {
  const text = await followed("log -f --decision ask", { middle: /exit 0/, end: /^(?=.*exit 2)(?=.*reset --hard)/s });
  expect(text).toMatch(/approved .*part of "git push --force"/);
  expect(text).toMatch(/exit 2 .*part of "make"/);
  for (const command of ["git push --force", "make", "git reset --hard"])
    expect(text).toMatch(new RegExp(`^2026.*\\$ ${command}$`, "m"));
  expect(text).not.toMatch(/mkfs|ptygate:/);
});
