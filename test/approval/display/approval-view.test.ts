import { expect, test } from "vitest";
import { ApprovalRequest } from "../../../src/approval/approval-request.js";
import { approvalViewOf } from "../../../src/approval/display/approval-view.js";
import { findingRows } from "../../../src/approval/display/describe.js";
import { approvalSummary } from "../../../src/approval/display/summary.js";
import { REMOTE_INDEX } from "../../../src/gateway/undo/tracker-index.js";

const SSH = { kind: "ssh", host: "build.invalid" };
const CALL = { kind: "tool", tool: "files__delete", upstream: { server: "files", arguments: {} } };
const RUN = { kind: "run", tool: "terminal_run", command: "x" };
const THIS_FILE = [{ loses: "files", kind: "path", path: import.meta.filename }];
const placement = { kind: "in_place", enforcement: [], extras: [], prepared: [] };

function viewOf(request, targets, index) {
  const rules = [{ id: "rule", reason: "Why.", targets }];
  return approvalViewOf(new ApprovalRequest({ request, rules, placement, cwd: "/" }, 1000, 1, index));
}

test.each([
  ["a command in a remote terminal", { ...RUN, remote: SSH }, "cannot bring back remote files"],
  ["opening one", { kind: "open", tool: "terminal_open", remote: SSH, shell: "" }, undefined],
  ["a call to a server", CALL, "cannot bring back what the server changes outside the workspace"],
  ["a deletion by a server behind a URL", CALL, "cannot bring back remote files", THIS_FILE, REMOTE_INDEX],
  ["a command that deletes nothing", RUN, undefined],
])("the Undo row of %s", async (_, request, row, targets, index) => {
  expect(Object.fromEntries(findingRows(await viewOf(request, targets, index))).Undo).toBe(row);
});

test.each([
  [{ restorable: 3, unsaved: {} }, ""],
  [{ restorable: 0, unsaved: { busy: null } }, ""],
  [{ restorable: 1, unsaved: { too_large: 1, outside: 1 } }, "; no undo for 2"],
  [{ restorable: 0, unsaved: { off: null } }, "; no undo"],
  [{ restorable: 3, unsaved: { git_directory: null } }, "; only partial undo"],
])("a summary with %j ends in %j", async (undo, suffix) => {
  const loss = [{ kind: "files", files: 3, unrestorable: 3, complete: true }];
  const view = { ...(await viewOf(RUN)), loss, undo };
  expect(approvalSummary(view).at(-1)).toBe(`Would lose: 3 files; 3 uncommitted${suffix}`);
});
