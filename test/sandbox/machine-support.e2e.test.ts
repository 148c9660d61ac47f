import { rmSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { packageCopy } from "../support/daemon/package-copy.js";
import { lacksSandbox } from "../support/daemon/setups.js";
import { MAIN, site } from "../support/daemon/site.js";

/** A site whose ptygate is started as `launch` says, by the user of the tests. */
const siteWith = (launch) => site({ user: { launch } });

/** Runs ptygate in namespaces of its own, so that the host is not changed. */
const within = (setUp) => [
  "unshare",
  "--map-root-user",
  "--mount",
  "sh",
  "-c",
  `${setUp} && exec "$@"`,
  "sh",
  process.execPath,
  MAIN,
];

function withoutSupervisor() {
  const folder = packageCopy();
  rmSync(join(folder, `dist/sandbox/native/supervisor-${process.arch}`));
  return [process.execPath, join(folder, "dist/cli/main.js")];
}

const detailOf = ({ checks }, name) => checks.find((check) => check.name === name).detail;

describe.skipIf(lacksSandbox())("doctor and results name the enforcement stages in force", () => {
  test("when every stage is available", async () => {
    const { json } = site();
    const report = await json("doctor");
    expect(report).toMatchObject({ ok: true, enforcement: ["text", "exec", "sandbox", "network"] });
    expect(detailOf(report, "enforcement")).toContain("bubblewrap");
    expect(await json("doctor", "--level", "high")).toMatchObject({ ok: true });
    expect(await json("doctor", "--level", "low")).toMatchObject({ enforcement: ["text"] });
  });

  test.each([
    ["bubblewrap does not run", "mount --bind /bin/false /usr/bin/bwrap", /failed its self-test/],
    ["user namespaces are off", "echo 0 > /proc/sys/user/max_user_namespaces", /sysctl user\.max_user_namespaces=/],
  ])("when %s, Landlock takes over and high refuses", async (_when, setUp, remedy) => {
    const { json, connect, cli } = siteWith(within(setUp));
    expect(detailOf(await json("doctor"), "bubblewrap")).toMatch(remedy);
    expect((await cli(["doctor", "--level", "high"])).code).toBe(1);
    expect(await (await connect()).call("terminal_open")).toMatchObject({ sandbox: "landlock" });
    const strict = await connect({ args: ["--level", "high"] });
    expect(await strict.run("ls")).toMatchObject({ code: "unavailable", message: expect.stringMatching(remedy) });
  });

  test("when bubblewrap works but cannot cut off the network, high fails", async () => {
    const { json } = siteWith(within("echo 0 > /proc/sys/user/max_net_namespaces"));
    expect(await json("doctor")).toMatchObject({ ok: true });
    const report = await json("doctor", "--level", "high");
    expect([report.ok, detailOf(report, "enforcement")]).toEqual([
      false,
      expect.stringContaining("network namespaces"),
    ]);
  });

  test("with no supervisor only the text check runs, says so, and asks about unknowns", async () => {
    const { json, connect, records } = siteWith(withoutSupervisor());
    const report = await json("doctor");
    expect(report).toMatchObject({ ok: true, enforcement: ["text"] });
    expect(detailOf(report, "exec gate")).toMatch(/apt-get install gcc.*native\/build\.js/);
    const { run } = await connect();
    const warning = expect.stringContaining("Only the text of commands is judged");
    expect(await run("echo ok")).toMatchObject({ output: "ok", enforcement: ["text"], warning });
    expect(await run('rm -rf "$absent"')).toMatchObject({ status: "needs_approval" });
    expect(records().find(({ state }) => state === "opened")).toMatchObject({ shortfall: warning });
    expect(await (await connect({ args: ["--level", "high"] })).run("ls")).toMatchObject({ code: "unavailable" });
  });

  test("with no supervisor, wrap starts nothing and says why", async () => {
    const { cli, has } = siteWith(withoutSupervisor());
    const { code, stderr } = await cli(["wrap", "--", "touch", "ran"]);
    expect([code, has("ran")]).toEqual([125, false]);
    expect(stderr).toMatch(/`wrap` needs a sandbox\..*apt-get install gcc/);
  });
});
