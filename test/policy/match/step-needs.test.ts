import { expect, test } from "vitest";
import { judgeFixture } from "../judge-fixture.js";

const { verdict } = judgeFixture();
const has = (...items) => expect.arrayContaining(items);

test.each([
  ["git push --force", { read: ["~/.gitconfig"], env: [], network: false, remotes: true }],
  ["cdktf destroy", { write: has("~/.aws") }],
  ["supabase db push", { env: has("SUPABASE_*"), unconfined: false }],
  ["k delete pod web", { write: has("~/.kube") }],
  ["lxc delete web", { unconfined: true }],
  ["sops -d secrets.enc.yaml", { read: has("~/.config/sops/age") }],
  ["mongorestore --drop dump", { env: has("*DATABASE_URL"), network: false }],
  ["rails db:drop", { env: has("*DATABASE_URL") }],
  ["npx prisma migrate reset --force", { env: has("*DATABASE_URL") }],
  ["zfs destroy -r tank/data", { unconfined: true }],
  ["semantic-release", { env: has("NPM_TOKEN", "GITHUB_TOKEN") }],
  ["ip link set eth0 down", { unconfined: true }],
  ["dpkg --purge nginx", { unconfined: true }],
  ["sudo make install", { setuid: true }],
  ["ssh web reboot", { read: [], unconfined: false }],
  ["npm publish", { read: [], token: has("npm") }],
  ["rm -rf src", { read: [], env: [], network: false, unconfined: false }],
])("once approved, %s gets what it needs", (command, needs) => {
  expect(verdict(command).rules[0].needs).toMatchObject(needs);
});
