import { copyFileSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { z } from "zod";
import { Grants, grantFor } from "../../src/approval/grants.js";
import { StoredJson } from "../../src/common/fs/stored-json.js";
import { onCleanup } from "../support/cleanup.js";
import { asking, heldAccess, heldConnection } from "../support/held-access.js";
import { scratchFolder } from "../support/scratch.js";

const RELEASED = join(import.meta.dirname, "../release/fixture/home/.local/state/ptygate/grants.json");
const jsonIn = (file) => JSON.parse(readFileSync(file, "utf8"));

function store() {
  const file = join(scratchFolder(), "grants.json");
  const grants = new Grants(file);
  function give(action, scope, people = ["dev"]) {
    const grant = grantFor(action, scope, people, (text) => text);
    grants.add(grant);
    return grant;
  }
  return { file, grants, give, covers: (action, floor = 1) => grants.covering(action, floor) !== undefined };
}

const OTHER_TERMINAL = { terminal: { id: "term-2" } };
const inWorkspace = (principal, workspace = "/home/dev/lib") => ({ ...OTHER_TERMINAL, principal, workspace });
const ALL = ["terminal", "project", "always"];

test.each([
  ["another program, folder and command", { request: { kind: "connect", file: "/bin/nc" }, cwd: "/", origin: {} }, ALL],
  ["another terminal", OTHER_TERMINAL, ["project", "always"]],
  ["an upstream server", { terminal: undefined }, ["project", "always"]],
  ["the user's unnamed agent in another workspace", inWorkspace("dev:/home/dev/lib"), ["always"]],
  ["a named agent in that workspace", inWorkspace("dev:reviewer", "/home/dev/app"), []],
  ["an agent that is named after another workspace", inWorkspace("dev:/home/dev/app"), []],
  ["another user in that workspace", inWorkspace("eve:/home/dev/app", "/home/dev/app"), []],
  ["another port", { rules: [asking("network.unlisted", "example.com:8443")] }, []],
  ["another rule", { rules: [asking("team.production", "example.com:443")] }, []],
  ["a match with no subject", { rules: [asking("network.unlisted")] }, []],
  ["no match", { rules: [] }, []],
  ["a command with the same match", { request: { kind: "run", command: "x" } }, []],
])("a host's grant covers %s with these scopes", (_name, change, scopes) => {
  const covered = ALL.filter((scope) => {
    const { give, covers } = store();
    give(heldConnection(), scope);
    return covers(heldConnection("example.com", change));
  });
  expect(covered).toEqual(scopes);
});

test.each(["dev:reviewer", "token/ci"])(
  "%s keeps a grant for always in each workspace, and shares it with nobody",
  (name) => {
    const { give, covers } = store();
    give(heldConnection("a.test", { principal: name }), "always");
    give(heldConnection("b.test", { principal: name }), "project");
    expect(["a.test", "b.test"].map((host) => covers(heldConnection(host, inWorkspace(name))))).toEqual([true, false]);
    expect(covers(heldConnection("a.test"))).toBe(false);
  },
);

test("each match needs a grant, which may be its own or one for several", () => {
  const matches = [asking("network.unlisted", "git.test:22"), asking("credential.ssh", "SSH login at git.test:22")];
  const login = (rules) => heldAccess({ kind: "credential", use: { type: "ssh", host: "git.test", port: 22 } }, rules);
  const apart = store();
  const first = apart.give(login([matches[0]]), "always");
  expect(apart.covers(login(matches))).toBe(false);
  apart.give(login([matches[1]]), "terminal");
  expect(apart.grants.covering(login(matches), 1).id).toBe(first.id);

  const together = store();
  together.give(login(matches), "project");
  expect(matches.map((match) => together.covers(login([match])))).toEqual([true, true]);
  expect(together.covers(login([{ ...matches[0], subject: matches[1].subject }]))).toBe(false);
});

test("a grant counts only if enough people gave it", () => {
  const { give, covers } = store();
  const guarded = heldConnection("a.test", { rules: [asking("network.unlisted", "a.test:443", { quorum: 2 })] });
  give(heldConnection("a.test"), "project");
  expect([covers(heldConnection("a.test"), 2), covers(guarded)]).toEqual([false, false]);
  give(guarded, "project", ["ann", "bob"]);
  expect([covers(heldConnection("a.test"), 2), covers(guarded), covers(guarded, 3)]).toEqual([true, true, false]);
});

test.each([
  ["just written", 0, "b.test"],
  ["long unchanged", 60_000, "longer.test"],
])("an edit or a deletion of a file that was %s takes effect at once", (_name, ageMs, host) => {
  const { file, give, covers } = store();
  give(heldConnection("a.test"), "always");
  vi.useFakeTimers({ toFake: ["Date"], now: Date.now() + ageMs });
  onCleanup(() => vi.useRealTimers());
  const reads = vi.spyOn(StoredJson.prototype, "read");
  onCleanup(() => reads.mockRestore());
  for (let count = 0; count < 3; count++) expect(covers(heldConnection("a.test"))).toBe(true);
  expect(reads).toHaveBeenCalledTimes(ageMs > 0 ? 1 : 3);

  writeFileSync(file, readFileSync(file, "utf8").replaceAll("a.test", host));
  expect([covers(heldConnection("a.test")), covers(heldConnection(host))]).toEqual([false, true]);
  writeFileSync(file, "{");
  expect(() => covers(heldConnection(host))).toThrow("cannot be read");
  rmSync(file);
  expect(covers(heldConnection(host))).toBe(false);
});

test("the release's file is read as it is, and keeps its grants when one is added", () => {
  const { file, grants, give } = store();
  copyFileSync(RELEASED, file);
  expect([grants.all(), jsonIn(file).version]).toEqual([jsonIn(RELEASED).grants, 1]);
  const added = give(heldConnection(), "always");
  expect(jsonIn(file)).toEqual({ version: 2, grants: [...jsonIn(RELEASED).grants, added] });
  const firstReader = new StoredJson({ version: 1, schema: z.object({ grants: z.array(z.unknown()) }) });
  expect(() => firstReader.read(file)).toThrow("from a newer ptygate");
});

test.each([
  [["text", "exec", "sandbox"], true],
  [["text", "exec", "sandbox", "network"], true],
  [["text", "exec", "sandbox", "tcp"], true],
  [["text", "exec", "network"], false],
])("under %j, whether a released grant for a command holds is %s", (enforcement, holds) => {
  const { file, covers } = store();
  copyFileSync(RELEASED, file);
  const workspace = "/home/dev/project";
  const action = {
    principal: `dev:${workspace}`,
    workspace,
    cwd: workspace,
    request: { kind: "run", tool: "terminal_run", command: "touch released" },
    rules: [{ id: "user.release" }],
    placement: { kind: "in_place", enforcement, extras: [], prepared: [] },
  };
  expect(covers(action)).toBe(holds);
});
