import { expect, test } from "vitest";
import { machine, PROJECT, SYSTEM, trust, USER } from "../../support/policy-machine.js";

const DEFAULTS = { enabled: true, max_file_bytes: 2 ** 26, retain_days: 14, retain_bytes: 2 ** 32 };
const LESS = { enabled: false, max_file_bytes: 1, retain_days: 1, retain_bytes: 4096 };
const MORE = { enabled: true, max_file_bytes: 2 ** 30, retain_days: 99, retain_bytes: 2 ** 40 };
const toml = (settings) => ["[undo]", ...Object.entries(settings).map((entry) => entry.join(" = "))].join("\n");
const LOCK = "locked = true";

test.each([
  ["a user may keep less", { [USER]: toml(LESS) }, {}, LESS],
  ["a lock keeps a user from keeping less", { [SYSTEM]: LOCK, [USER]: toml(LESS) }, {}, DEFAULTS],
  ["a lock lets a user keep more", { [SYSTEM]: LOCK, [USER]: toml(MORE) }, {}, MORE],
  ["an untrusted project cannot keep less", { [PROJECT]: toml(LESS) }, {}, DEFAULTS],
  ["an untrusted project can only turn it on", { [PROJECT]: toml(MORE) }, { level: "off" }, DEFAULTS],
  ["a service's caller cannot keep more", { [USER]: toml(MORE) }, { tightensOnly: true }, DEFAULTS],
  ["a service's caller cannot keep less", { [USER]: toml(LESS) }, { tightensOnly: true }, DEFAULTS],
  ["a service's operator can", { [SYSTEM]: toml(LESS) }, { tightensOnly: true }, LESS],
  ["it is off at off", {}, { level: "off" }, { ...DEFAULTS, enabled: false }],
  ["it is on at low", {}, { level: "low" }, DEFAULTS],
])("%s", (_name, files, inputs, settings) => {
  expect(machine(files, inputs).load().settings.undo).toEqual(settings);
});

test("a trusted project's settings count", () => {
  const site = machine({ [PROJECT]: toml(LESS) });
  trust(site);
  expect(site.load().settings.undo).toEqual(LESS);
});
