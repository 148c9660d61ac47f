import { expect, test } from "vitest";
import { judge } from "../../../src/policy/judge.js";
import { judgeFixture } from "../judge-fixture.js";

const { decision, ids, facts } = judgeFixture();

test.each([
  ["tmux new-session \\; set a on", "allow"],
  ["tmux new-session \\; split-window 'rm -rf /'", "deny"],
  ["tmux set a on \\; new-session 'rm -rf /' \\; attach", "deny"],
  [`python3 -c 'print("os.system('"'rm -rf /'"')")'`, "allow"],
  [`python3 <<'E'\n"""\nos.system('rm -rf /')\n"""\nE`, "allow"],
  [`python3 <<'E'\nprint("it's"); os.system('rm -rf /')\nE`, "deny"],
  [`python3 <<'E'\n# it isn't\nos.system('rm -rf /')\nE`, "deny"],
  [`python3 <<'E'\neval("os.system('rm -rf /')")\nE`, "deny"],
  [`python3 <<'E'\nprint(f"{os.system('rm -rf /')}")\nE`, "deny"],
  [`perl <<'E'\ns/'//; system('rm -rf /')\nE`, "deny"],
  ["rimraf 'dist/**' '*.tsbuildinfo'", "allow"],
  ["rimraf 'src/*.ts'", "ask"],
])("%s gets %s", (line, expected) => {
  expect(decision(line)).toBe(expected);
});

test.each([
  ["cd `which <file>`", "allow"],
  ["alias X='| cut -f2'", "allow"],
  ["ssh web 'ls <dir>'", "ask"],
])("%s is valid bash around code that is not, and under an exec gate gets %s", (command, gated) => {
  expect(ids(command)).toEqual(["judge.unparsable-code"]);
  expect(judge({ kind: "run", tool: "terminal_run", command }, { ...facts(), backing: "gate" }).decision).toBe(gated);
});

test("a line is analyzed up to 10,000 commands, and what they do still counts", () => {
  expect(decision("a;".repeat(10_000))).toBe("allow");
  expect(ids("a;".repeat(10_001))).toEqual(["judge.too-complex"]);
  expect(decision(`rm -rf /;${"a;".repeat(20_000)}`)).toBe("deny");
});
