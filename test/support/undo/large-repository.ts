import { execFileSync } from "node:child_process";

/** A `retain_bytes` at which the copy stops early, so that the last files stay borrowed from git. */
export const ROOM_FOR_A_FEW = 10_000_000;

/** More files than a first scan copies before the first command starts. */
export const LARGE_REPOSITORY = String.raw`
  git init -q
  mkdir src
  for name in $(seq 8100); do echo $((name % 20)) > src/$name; done
  printf '*.bat text eol=crlf\n*.up filter=upper\n' > .gitattributes
  git config filter.upper.clean 'tr A-Z a-z'
  printf 'one\r\ntwo\r\n' > src/z.bat
  echo LOUD > src/z.up
  echo old | tee src/z.dirty > src/z.clean
  git add -A
  git -c user.name=Test -c user.email=test@example.invalid -c gc.auto=0 commit -qm Start
  git repack -qad
  echo staged > src/z.staged
  git add src/z.staged
  echo new > src/z.dirty
  echo untracked > src/z.untracked
  # Git trusts its index only for files that are older.
  touch -d '2 seconds' .git/index`;

export const makeLargeRepository = (cwd) =>
  execFileSync("sh", ["-ec", LARGE_REPOSITORY], { cwd, env: { PATH: process.env.PATH }, stdio: "pipe" });
