import { expect, test } from "vitest";
import { foregroundCommandOf } from "../../src/shell/sole-command.js";

test.each([
  ["python3", ["python3"]],
  ["vim 'a b' \"$f\" *.c", ["vim", "a b", '"$f"', "*.c"]],
  ["TERM=xterm vim a", ["vim", "a"]],
  ["psql db > log 2>&1", ["psql", "db"]],
  ["cd x && python3", ["python3"]],
  ["source venv/bin/activate; vim a", ["vim", "a"]],
  [". ~/venv/bin/activate\nexport A=1; B=2; ~/bin/python -q", ["~/bin/python", "-q"]],
])("%j is read by %j", (text, argv) => {
  expect(foregroundCommandOf(text)).toEqual(argv);
});

test.each([
  "",
  "A=1",
  "bash; vim a",
  "vim a; bash",
  "vim a &",
  "bash | vim -",
  "vim < file",
  "vim 0> file",
  "python3 <<< 1",
  "vim $(bash)",
  'A="${B:-$(bash)}" vim',
  "vim $((1 + $(bash)))",
  "vim <(bash)",
  "cd `bash` && vim",
  "source /dev/stdin; vim a",
  "source $file; vim a",
  "read line; vim a",
  "vim() { bash; }; vim",
  "$dir/vim a",
  "(vim a)",
  "vim 'a",
])("%j has no single reader", (text) => {
  expect(foregroundCommandOf(text)).toBeUndefined();
});
