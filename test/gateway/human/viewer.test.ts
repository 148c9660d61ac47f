import { EventEmitter } from "node:events";
import { expect, test, vi } from "vitest";
import { Viewer } from "../../../src/gateway/human/viewer.js";
import { ManagedTerminal } from "../../../src/gateway/registry/managed-terminal.js";

test("an error while a viewer leaves is logged, and later input is still typed", async () => {
  const never = new Promise(() => {});
  const failure = new Error("unexpected");
  const terminal = { ended: never, human: { snapshot: () => never, left: vi.fn() } };
  const owner = { logger: { error: vi.fn() } };
  const parts = [new EventEmitter(), undefined, undefined, undefined, undefined];
  const managed = new ManagedTerminal({ id: "term-1" }, terminal, ...parts, { owner });
  const viewer = new Viewer(managed, { by: "ann", via: "cli" }, {}, { changeOwnership() {} }, {});
  terminal.human.left.mockImplementation(() => {
    throw failure;
  });

  viewer.leave();
  expect(await managed.input.inTurn(() => "typed")).toBe("typed");
  expect(owner.logger.error).toHaveBeenCalledWith({ err: failure, terminal: "term-1" }, expect.any(String));
  expect(managed.keyboard.isWatched).toBe(false);
});
