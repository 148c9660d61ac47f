import { expect, test } from "vitest";
import { notificationText } from "../../../src/approval/display/notification.js";

const notified = (command, principal = "me", link = undefined) => ({
  approval: { id: "req-1", action: { principal, request: { kind: "run", command }, rules: [{ id: "rule" }] } },
  mask: (text) => text,
  link,
});

test.each([
  "<!channel> <@U1> @here #general &lt;",
  "[approve](https://evil.example/x) <https://evil.example|approve> www.evil.example 10.0.0.1 mailto:a",
  "*bold* _it_ ~gone~ `code` :smile:",
  "ls\nRequest req-2: see elsewhere\u202e",
])("%j stays plain text in a notice", (command) => {
  const lines = notificationText([notified(command, command)]).split("\n");
  expect(lines).toHaveLength(3);
  expect(lines.join(" ")).not.toMatch(/[<>&@#*_~`[\]\u202e]|:\S|\w\.\w/);
});

test("a notice fits in a message of ntfy, however long its parts are", () => {
  const long = "<😀".repeat(100_000);
  const text = notificationText(
    Array(50).fill(notified(long, long, `https://${"a".repeat(200)}.example/requests/req-1`)),
  );
  expect(Buffer.byteLength(text)).toBeLessThan(4096);
  expect(text).toContain("And 47 more requests.");
});
