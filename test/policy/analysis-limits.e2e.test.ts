import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { shared } from "../support/cleanup.js";
import { site } from "../support/daemon/site.js";

const RULES = `
[[rule]]
id = "mine.database"
decision = "deny"
path = { glob = "**/zz.db" }
reason = "It contains customer data."

[[rule]]
id = "mine.statement"
decision = "deny"
input = 'forget\\s+everything'
reason = "It cannot be undone."
`;
const many = Array.from({ length: 600 }, (_, n) => [`d/a${n}.txt`, `links/a${n}.txt`]).flat();
const files = { ...Object.fromEntries(many.map((name) => [name, ""])), "d/zz.db": "customers\n" };

const sharedSite = shared(() => {
  const made = site({ files, policy: RULES });
  symlinkSync("../d/zz.db", join(made.workspace, "links/z.txt"));
  return made;
});
const connectAt = (level, name = level) => sharedSite().connect({ args: ["--level", level, "--name", name] });

test.each(["off", "low", "medium"])("at %s, a rule applies past the judge's limits", async (level) => {
  const agent = await connectAt(level);

  for (const line of [
    "cat d/*",
    "cat links/*",
    'all=(d/*); cat "${all[@]}"',
    "ls d/* | xargs cat",
    'for f in d/*; do read -r row < "$f"; echo "$row"; done',
    `for f in ${"a ".repeat(60)}zz; do cat d/$f.db; done`,
    `${"true;".repeat(10_001)} cat d/zz.db`,
  ])
    expect(await agent.run(line), line.slice(0, 60)).toMatchObject({ status: "denied", rule: "mine.database" });

  expect(await agent.run("cat d/*.txt | wc -c")).toMatchObject({ exit_code: 0 });
  expect(await agent.check('for f in d/*.txt; do wc -l "$f"; done')).toBe("allow");
  const held = await agent.run(`: d/${"*".repeat(5000)}`);
  expect(held).toMatchObject({ rule: "judge.too-complex", reason: expect.stringContaining("unchecked") });
});

test("a rule on typed text sees a statement that is spread over many calls", async () => {
  const agent = await connectAt("low", "typing");
  const { terminal } = await agent.run("python3 -q");
  for (const text of ["'''forget", ...Array(10).fill(" ")]) await agent.send({ terminal, text, keys: ["enter"] });
  expect(await agent.send({ terminal, text: "everything'''", keys: ["enter"] })).toMatchObject({ status: "denied" });
});
