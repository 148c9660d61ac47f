import { expect, test } from "vitest";
import { machine, SYSTEM, USER } from "../../support/policy-machine.js";
import { connection, credential, outcomeOf } from "./access-fixture.js";

const ROLES = { "model.test": "service", "metrics.test": "telemetry" };
const COMMAND = { readable: [], writable: [] };
const CLIENT = { ...COMMAND, hostRole: ({ host }) => ROLES[host] };
const KEY = credential({ type: "token", name: "model", basis: "agent", host: "model.test", port: 443 });
const [MODEL, METRICS] = ["model.test:443", "metrics.test:443"].map((host) => connection(host));

const ALLOWED = ["allow", "allow"];
const denied = (id) => [`deny ${id}`, `deny ${id}`];
const unlisted = (id) => [`ask ${id}`, `deny ${id}`];

test.each([
  ["the client reaches its model", CLIENT, MODEL, {}, ALLOWED],
  ["the client uses its key", CLIENT, KEY, {}, ALLOWED],
  ["a command does not reach the model", COMMAND, MODEL, {}, unlisted("judge.unlisted-name")],
  [
    "a command does not use the key",
    COMMAND,
    KEY,
    { [USER]: 'network.allow = ["model.test"]' },
    unlisted("judge.token"),
  ],
  ["a denied model stays denied", CLIENT, MODEL, { [USER]: 'network.deny = ["model.test"]' }, denied("network.deny")],
  ["a lock leaves the model unlisted", CLIENT, MODEL, { [SYSTEM]: "locked = true" }, unlisted("judge.unlisted-name")],
  ["telemetry asks nobody", CLIENT, METRICS, {}, denied("judge.agent-telemetry")],
  ["telemetry can be listed", CLIENT, METRICS, { [USER]: 'network.allow = ["metrics.test"]' }, ALLOWED],
])("under wrap, %s", (_what, agent, request, files, outcomes) => {
  expect(["medium", "high"].map((level) => outcomeOf(machine(files, { level }), request, { agent }))).toEqual(outcomes);
});
