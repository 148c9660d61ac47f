import { expect, test } from "vitest";
import { describeInLab, LAB_SETUPS, sharedLab } from "../support/network/lab.js";
import { lacks } from "../support/programs.js";

const WAIT = { wait_ms: 100_000 };

/** Like most dev servers, it listens on `localhost`, and its page opens a second connection for live updates. */
const SERVER = `
const page = '<body><script>fetch("/news").then((reply) => reply.text()).then((text) => document.body.append(text))</script>';
const server = require("node:http").createServer(({ url }, response) => {
  response.writeHead(200, { "content-type": "text/html", connection: "close" }).end(url === "/" ? page : "fresh news");
});
server.listen(0, "localhost", () => console.log("ready on port " + server.address().port + "."));
`;

const CHROMIUM = [
  "chromium --headless --disable-gpu --no-first-run --disable-background-networking --disable-component-update",
  "--user-data-dir=$HOME/browser --virtual-time-budget=10000 --dump-dom",
].join(" ");

const lab = sharedLab();

describeInLab.each(LAB_SETUPS)("with $sandbox, as $who,", ({ sandbox, isRoot }) => {
  test.skipIf(lacks("chromium"))("a dev server serves the user's browser and a second terminal", async () => {
    const { connect, sh, approvals } = (await lab()).user({ sandbox, isRoot, files: { "server.cjs": SERVER } });
    const agent = await connect();
    const { terminal } = await agent.call("terminal_open");
    const typed = { terminal, text: "node server.cjs", enter: true };
    const started = await agent.send({ ...typed, ...WAIT, wait_for: ["ready on port \\d+\\."] });
    expect(started).toMatchObject({ status: "running", output: expect.stringContaining("ready") });
    const url = `http://localhost:${started.output.match(/port (\d+)/)[1]}/`;

    const browser = await sh(`${CHROMIUM} ${isRoot ? "--no-sandbox" : ""} ${url}`);
    expect(browser.stdout).toContain("fresh news</body>");

    const fetched = await agent.run(`curl -sS ${url}news`, WAIT);
    expect(fetched).toMatchObject({ status: "done", output: "fresh news" });
    expect(await approvals()).toEqual([]);
  });
});
