// Commands here are only judged. Nothing runs.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { localFiles } from "../lib/policy/host/local-files.js";
import { judge } from "../lib/policy/judge.js";
import { loadPolicy } from "../lib/policy/load/load-policy.js";
import { interleaved, median, ms, percentile, row } from "./figures.js";
import { inThrowawayHome } from "./servers.js";

const RULES = 5000;
const CASES = join(import.meta.dirname, "../test/policy/cases/commands.jsonl");
const PROGRAMS = ["find", "git", "grep", "docker", "kubectl", "ls", "sed", "npm", "ssh", "tar"];

const linesOf = (file) => readFileSync(file, "utf8").split("\n").filter(Boolean);

/** On a busy machine the clock's p99 is mostly the wait for a core. */
function cpuMs(work) {
  const start = process.cpuUsage();
  work();
  const { user, system } = process.cpuUsage(start);
  return (user + system) / 1000;
}

/** A team's rules: most name a tool of their own, and one in ten a program that the corpus is full of. */
function manyRules(count) {
  const rule = (index) => ({
    id: `team.rule-${index}`,
    decision: "ask",
    program: index % 10 === 0 ? PROGRAMS[(index / 10) % PROGRAMS.length] : `tool-${index}`,
    ...[{ args: [`*service-${index}*`] }, { subcommand: `task-${index}` }, { flags: [`--mode-${index}`] }][index % 3],
    reason: "A rule for the benchmark.",
  });
  return JSON.stringify({ rule: Array.from({ length: count }, (_, index) => rule(index)) });
}

export const verdicts = ({ corpus }) =>
  inThrowawayHome(async ({ home, workspace, env }) => {
    const commands = corpus ? linesOf(corpus) : linesOf(CASES).map((line) => JSON.parse(line).command);
    const judgeUnder = (policy) => (command) => {
      const facts = { policy, workspace, home, cwd: workspace, principal: "bench", own: [env.PTYGATE_HOME] };
      judge({ kind: "run", tool: "terminal_run", command }, { ...facts, files: localFiles() });
    };
    const shipped = loadPolicy({ env, workspace });
    const file = join(home, "many.json");
    writeFileSync(file, manyRules(RULES - shipped.rules.all.length));
    const judges = [shipped, loadPolicy({ env, workspace, policyFiles: [file] })].map(judgeUnder);

    const eachCommand = judges.map((judgeOne) => {
      let next = 0;
      return () => judgeOne(commands[next++ % commands.length]);
    });
    const rounds = Math.max(commands.length, 10_000);
    const [few, many] = await interleaved(eachCommand, { rounds, warmUp: commands.length });
    const [p99, manyP99] = [percentile(few, 0.99), percentile(many, 0.99)];
    const detail = `median ${ms(median(few))}; ${commands.length} commands, ${shipped.rules.all.length} rules`;
    row("a verdict, p99", p99, 1, " ms", detail);
    const onCpu = commands.map((command) => cpuMs(() => judges[0](command)));
    row("  in CPU time", percentile(onCpu, 0.99), 1, " ms", `median ${ms(median(onCpu))}`);
    row(`  with ${RULES} rules`, manyP99 / p99, 2, "x", `p99 ${ms(manyP99)}, median ${ms(median(many))}`);

    const shapes = {
      list: (count) =>
        Array.from({ length: count }, (_, index) => `grep -n word src/file-${index}.ts | wc -l`).join("\n"),
      arguments: (count) =>
        `wc -l ${Array.from({ length: count }, (_, index) => `src/part/file-number-${index}.ts`).join(" ")}`,
      heredoc: (count) => `psql shop <<EOF\n${"select name from orders where id = 1;\n".repeat(count)}EOF`,
    };
    for (const [shape, textOf] of Object.entries(shapes)) {
      const texts = [textOf(300), textOf(3000)];
      const contenders = texts.map((text) => () => judges[0](text));
      const [short, long] = (await interleaved(contenders, { rounds: 15, warmUp: 3 })).map(median);
      const ratio = long / texts[1].length / (short / texts[0].length);
      const sizes = texts.map((text) => `${(text.length / 1000).toFixed(0)} KB`);
      row(
        `  time a byte at 10x the length: ${shape}`,
        ratio,
        1.5,
        "x",
        `${sizes[0]} ${ms(short)}, ${sizes[1]} ${ms(long)}`,
      );
    }
  });
