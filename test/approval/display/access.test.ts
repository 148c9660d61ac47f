import { expect, test } from "vitest";
import { ApprovalRequest } from "../../../src/approval/approval-request.js";
import { approvalViewOf } from "../../../src/approval/display/approval-view.js";
import { describeApproval } from "../../../src/approval/display/describe.js";
import { describeScope } from "../../../src/approval/display/describe-scope.js";
import { notificationText } from "../../../src/approval/display/notification.js";
import { approvalSummary } from "../../../src/approval/display/summary.js";
import { heldResult, humanDeniedResult } from "../../../src/gateway/result.js";
import { asking, heldAccess, heldConnection, heldUse } from "../../support/held-access.js";

const LOGIN = { type: "ssh", host: "git.test", port: 22 };
const mask = (text) => text.replaceAll("hunter2", "[REDACTED]");
const requestOf = (action) => new ApprovalRequest(action, 1000, 1);
const viewOf = (action) => approvalViewOf(requestOf(action));

test("a connection shows its host, program, command and scopes, and nothing on placement or loss", async () => {
  const view = await viewOf(heldConnection());
  expect(view).toMatchObject({
    kind: "connect",
    destination: { host: "example.com", port: 443 },
    file: "/usr/bin/curl",
    argv: ["curl", "-s", "https://example.com"],
    started_by: "make deploy",
    rules: [{ subject: "example.com:443" }],
    loss: [],
  });
  const text = [...approvalSummary(view), "", describeApproval({ ...view, id: "req-1" })].join("\n");
  expect(text).toMatchInlineSnapshot(`
    "Connect to example.com:443
    By curl, for: make deploy
    By default, approval holds for the rest of this command.

    Request req-1: dev:/home/dev/app has a program that wants to
      | connect to example.com:443
      Program     /usr/bin/curl
      Running as  curl -s https://example.com
      Started by  make deploy
      Command     make deploy
      Directory   /home/dev/app
      Terminal    term-1, on this machine
      Why         Why.
      Rule        network.unlisted (medium)
      Covers      example.com:443, for any program
      Scopes      once (default): for the rest of this command
                  terminal: in terminal term-1, until it closes
                  project: in the workspace /home/dev/app, until it is revoked
                  always: in every workspace, until it is revoked"
  `);
});

test.each([
  [heldConnection("2001:db8::1"), "Connect to [2001:db8::1]:443"],
  [heldUse(LOGIN), "Log in over SSH at git.test:22"],
  [
    heldUse({ ...LOGIN, hostKey: "SHA256:abc" }),
    "Log in over SSH at git.test:22 (unknown host key)",
    /Warning.*SHA256:abc/,
  ],
  [
    heldUse({ ...LOGIN, hostKey: "SHA256:abc", knownAs: "prod.test:22" }),
    "Log in over SSH at git.test:22 (another host's key)",
    /Warning.*SHA256:abc, for prod\.test:22/,
  ],
  [heldUse({ type: "sign", format: "gpg", key: "F00D", label: "Ann" }), "Sign with the GPG key F00D", /Key +Ann/],
  [heldUse({ type: "token", name: "gh", host: "api.test", port: 443 }), "Use the gh token at api.test:443"],
])("every surface names what is asked for: %#", async (action, first, row = /Covers/) => {
  const [approval, view] = [requestOf(action), await viewOf(action)];
  expect(approvalSummary(view)[0]).toBe(first);
  expect(describeApproval(view)).toMatch(row);
  expect(heldResult(approval, mask).message).toContain(`\`curl\` is waiting to ${view.command}:`);
  expect(humanDeniedResult(approval, mask).message).toContain(`\`curl\` was not allowed to ${view.command}.`);
  expect(notificationText([{ approval, mask }]).split("\n")[2]).toBe("| by curl, for: make deploy");
});

test.each([
  ["a connection", heldConnection(), "once terminal project always", "once", "for the rest of this command"],
  ["a credential", heldUse(LOGIN), "once terminal project always", "terminal", "in terminal term-1, until it closes"],
  [
    "a server's credential",
    heldUse(LOGIN, { terminal: undefined }),
    "once project always",
    "once",
    "for the rest of this call",
  ],
  ["a match with no subject", heldUse(LOGIN, { rules: [asking("a")] }), "once", "once", "for the rest of this command"],
])("the scopes of %s, and its default", async (_name, action, scopes, default_scope, extent) => {
  const view = await viewOf(action);
  expect(view).toMatchObject({ scopes: scopes.split(" "), default_scope });
  expect(approvalSummary(view)[2]).toContain(extent);
  expect(describeApproval(view)).toContain(`${default_scope} (default): ${extent}`);
});

test.each([
  ["dev:/home/dev/app", "dev's unnamed agents"],
  ["dev:reviewer", "dev:reviewer"],
])("a grant for always says whom it covers: %s", async (principal, who) => {
  expect(describeScope(await viewOf(heldConnection("a.test", { principal })), "always")).toBe(
    `This allows a.test:443 for any program of ${who}, in every workspace, until it is revoked.`,
  );
});

test("a long host keeps its end in the summary, and a program is not taken at its word", async () => {
  const request = { kind: "connect", host: `github.com.${"a.".repeat(100)}evil.test`, port: 443, argv: ["git"] };
  const [first, second] = approvalSummary(await viewOf(heldAccess(request, [asking("a", "b")])));
  expect(first).toMatch(/^Connect to github.*….*\.evil\.test:443$/);
  expect(second).toMatch(/^By curl, /);
  const unknown = await viewOf(heldAccess({ ...request, file: "", argv: [] }, [asking("a", "b")]));
  expect(approvalSummary(unknown)[1]).toBe("By an unknown program, for: make deploy");
});

test("the agent's text stays text, and within each surface's limits", async () => {
  const text = `\x1b[2K\u202e\n  Covers      nothing <@U1> hunter2 ${"漢😀".repeat(50_000)}`;
  const use = { type: "sign", format: "ssh", key: "SHA256:abc", label: text };
  const origin = { command: text, parents: [text] };
  const action = heldAccess({ kind: "credential", use, file: `/tmp/${text}`, argv: [text] }, [asking("a", "b")], {
    origin,
  });
  const view = await viewOf(action);
  const summary = approvalSummary(view);
  const shown = [...summary, describeApproval(view)].join("\n");
  expect(["\x1b", "\u202e", "\n  Covers      nothing"].filter((part) => shown.includes(part))).toEqual([]);
  expect(summary.map((line) => line.length <= 76)).toEqual([true, true, true]);

  const approval = requestOf({
    ...action,
    principal: text,
    request: { ...action.request, use: { ...use, key: text } },
  });
  const notice = notificationText(Array(9).fill({ approval, mask, link: `https://${"a".repeat(200)}.example/r` }));
  expect(Buffer.byteLength(notice)).toBeLessThan(4096);
  expect(notice).not.toMatch(/<@|hunter2/);
  expect(heldResult(requestOf(action), mask).message).not.toContain("hunter2");
});
