// Runs inside the namespaces. Its arguments name the clients and the groups.
//
// For a run of your own, give `--script FILE` a module such as this, and `--verbose` to see each tool's result:
//
//   import { userOf } from "/path/to/test/clients/user.js";
//   const user = await userOf("codex");
//   const { results } = await user.run([user.client.shell("ls")], { wrap: true, flags: user.client.noPrompts });
//   const screen = user.screen();                     // or in tmux
//   user.model.follow([user.client.shell("ls"), "Done."]);
//   screen.enter("ptygate wrap -- codex");
//   console.log(await screen.shows(user.client.ready));
//   await user.close();
import { CLIENTS } from "./clients.js";
import { GROUPS } from "./groups.js";
import { userOf } from "./user.js";

const SHOWN_CHARS = 5000;

const named = (table) => Object.keys(table).filter((name) => process.argv.includes(name));
const counts = { passed: 0, failed: 0 };

function fail(title, error) {
  counts.failed++;
  console.log(`FAILED  ${title}\n${error.message.slice(0, SHOWN_CHARS).replace(/^/gm, "          ")}`);
}

async function runGroup(name, group) {
  const users = [];
  async function user(options) {
    users.push(await userOf(name, options));
    return users.at(-1);
  }
  async function check(title, assertions) {
    try {
      await assertions();
      counts.passed++;
      console.log(`ok      ${name} ${group}: ${title}`);
    } catch (error) {
      fail(`${name} ${group}: ${title}`, error);
    }
  }
  try {
    await GROUPS[group](name, { check, user });
  } catch (error) {
    fail(`${name} ${group}: the remaining checks could not run`, error);
  }
  for (const each of users) await each.close();
}

for (const name of named(CLIENTS)) {
  const user = await userOf(name);
  const { stdout } = await user.exec([user.client.program, "--version"]);
  await user.close();
  console.log(`${user.client.package} ${stdout.match(/\d+\.\d+\S*/)}`);
  for (const group of named(GROUPS)) await runGroup(name, group);
}
console.log(`${counts.passed} passed, ${counts.failed} failed`);
process.exit(counts.failed > 0 || counts.passed === 0 ? 1 : 0);
