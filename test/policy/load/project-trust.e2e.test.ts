import { expect, test } from "vitest";
import { MAIN, site } from "../../support/daemon/site.js";

test("with no exec gate, a script in an agent's terminal still cannot trust the project, and a human can", async () => {
  const script = `unset PTYGATE_TERMINAL\nnode '${MAIN}' policy trust --yes\n`;
  const { connect, cli, json } = site({ files: { ".ptygate/policy.toml": 'level = "low"', "trust.sh": script } });
  const agent = await connect({ args: ["--level", "low"] });
  expect(await agent.run("sh trust.sh")).toMatchObject({
    exit_code: 2,
    output: expect.stringContaining("for a human"),
  });
  expect((await json("policy", "show")).level).toBe("medium");
  expect((await cli(["policy", "trust"])).code).toBe(0);
  expect((await json("policy", "show")).level).toBe("low");
});
