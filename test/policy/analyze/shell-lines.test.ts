import { describe, expect, test } from "vitest";
import { judgeFixture } from "../judge-fixture.js";

const { decision, verdict } = judgeFixture({
  files: { "src/a.ts": "", "src/b.ts": "", "notes.md": "", "build/x.o": "" },
});

const table = (title, rows) =>
  describe(title, () => {
    const cases = Object.entries(rows).flatMap(([expected, lines]) => lines.map((line) => [line, expected]));
    test.each(cases)("%j gets %s", (line, expected) => expect(decision(line)).toBe(expected));
  });

table("structure", {
  deny: [
    'npm test\nrm -r -f -- "$HOME"\necho finished',
    "true || rm -rf ~",
    "if false; then :; elif false; then :; else rm -rf ~; fi",
    "case x in y) rm -rf ~;; esac",
    "while false; do rm -rf ~; done",
    "for ((;;)); do rm -rf ~; done",
    "echo `echo \\`rm -rf ~\\``",
    "echo ${x:-$(rm -rf ~)}",
    "echo $(( $(rm -rf ~) + 1 ))",
    "[[ -n $(rm -rf ~) ]]",
    "a[$(rm -rf ~)]=1",
    "cat <<E\n$(rm -rf ~)\nE",
    "cat <<-E\n\t`rm -rf ~`\n\tE",
    "tee >(rm -rf ~)",
    "ls > $(rm -rf ~)",
    "coproc rm -rf ~",
    "exit; rm -rf ~",
    ":(){ :|:& };:",
  ],
  ask: ["echo 'a", "if true; then", "echo $(fi)", "ls )", "cat <<E\nnever closed"],
  allow: [
    "",
    "# rm -rf /",
    "cat <<'E'\n$(rm -rf ~)\nE",
    "cat <<E\n\\$(rm -rf ~)\nE",
    "f() { f; }",
    "(( i > 3 )) && ls",
  ],
});

table("words", {
  deny: [
    "r\\m -rf ~",
    "'r'\"m\" -rf ~",
    "$'\\x72m' -rf ~",
    "a=r; b=m; $a$b -rf ~",
    "{rm,-rf,~}",
    "rm -rf /{tmp/x,etc}",
    "c='rm -rf /'; $c",
    "IFS=,; c=rm,-rf,/; $c",
    'c=(rm -rf /); "${c[@]}"',
    "set -- -rf /; rm $1 $2",
    "$(echo rm) -rf ~",
    "$(which rm) -rf ~",
    'rm -rf "${HOME:?}"/',
    'd=~/a; rm -rf "${d%/*}"',
    "d=; rm -rf $d/*",
    "x=; : ${x:=/}; rm -rf $x",
    "rm --recur ~/.",
    "RM -rf ~",
    "printf -v d /; rm -rf $d",
    "cat ~/.ssh/../.aws/credentials",
  ],
  ask: [
    'rm -rf "$dir"',
    'rm "$f"',
    'rm -rf "dist/$x"',
    "$cmd",
    'eval "$x"',
    'sh -c "ls $dir"',
    "echo cm0K | base64 -d | sh",
    'date > "$log"',
    "d=dist; test -e x && d=src; rm -rf $d",
    "d=dist; read d; rm -rf $d",
    "d=dist; . ./env.sh; rm -rf $d",
    "declare -n r=d; d=dist; r=src; rm -rf $d",
    "d=dist; while :; do rm -rf $d; d=src; done",
    "d=dist; f() { d=src; }; f; rm -rf $d",
    "d=dist; sh -c 'rm -rf $d/'",
    "echo ${x@P}",
    "x='a[$(id)]'; echo $((x))",
    'cat "$X/.aws/credentials"',
  ],
  allow: [
    'wc -l "$f"',
    'git commit -m "$msg"',
    'git push origin "$(git branch --show-current)"',
    "d=dist; rm -rf $d",
    "export d=dist; sh -c 'rm -rf $d/'",
    't=$(mktemp -d); trap \'rm -rf "$t"\' EXIT; cd "$t" && touch a',
    'for f in src/*.ts; do mv "$f" "${f%.ts}.js"; done',
    'for f in src/*.ts; do cp "$f" "build/$(basename "$f")"; done',
    "for i in $(seq 100); do touch f$i; done",
    'for i in {1..300}; do echo >> "log$i"; done',
    'i=0; while [ $i -lt 3 ]; do i=$((i+1)); echo > "out$i"; done',
    'tar czf "backup-$(date +%F).tgz" src',
    'cd "$(git rev-parse --show-toplevel)" && rm -rf dist',
    '"$VENV/bin/python" -m pytest',
    'eval "$(ssh-agent -s)"',
    "PS1='(env) > '; PROMPT_COMMAND=:",
    "read -rsd R -t 3 -p $'\\e[6n' p; echo rc=$?",
    "for i in {1..500}; do printf '\\rstep %d' $i; done; echo",
  ],
});

table("directories", {
  deny: [
    "cd; rm -rf *",
    "cd /usr; cd ..; rm -rf etc",
    "if x; then cd /; fi; rm -rf etc",
    "env -C / rm -rf etc",
    "pushd / && rm -rf usr",
    "builtin cd / && rm -rf usr",
  ],
  ask: [
    "cd dist; rm -rf *",
    'cd "$d" && rm -rf dist',
    "(cd build); rm -rf *",
    "cd build && cd - && rm -rf *",
    "while :; do rm x; cd ..; done",
  ],
  allow: [
    "cd dist && rm -rf *",
    "cd dist || exit 1; rm -rf *",
    "cd build; rm -rf *",
    "(cd /); rm notes.md",
    "mkdir -p out; cd out; rm -rf *",
  ],
});

table("wrappers", {
  deny: [
    "sudo -u root -E A=1 nice -n 5 timeout -s KILL 3 nohup rm -rf /",
    "env -S 'rm -rf /'",
    "env - rm -rf /",
    "command exec rm -rf /",
    "busybox rm -rf /",
    "bash -o pipefail -ec 'rm -rf \"$1\"' _ /",
    "sh -c 'rm -rf $0' /",
    "su - root -c 'rm -rf /'",
    "echo 'rm -rf /' | sh",
    "printf '%s\\n' 'rm -rf /' | cat | bash -s",
    "sh <<< 'rm -rf /'",
    "bash <(echo 'rm -rf /')",
    "echo 'rm -rf /' > x.sh; sh x.sh",
    "cat > x.sh <<'E'\n#!/bin/sh\nrm -rf /\nE\n./x.sh",
    "echo / | xargs -n 1 rm -rf",
    "echo etc | xargs -I% rm -rf /%",
    "parallel rm -rf ::: /",
    "find / -exec rm -rf {} +",
    "ssh -p 22 web -t rm -rf /",
    "ssh web <<E\nrm -rf /\nE",
    "docker run --rm -e A=1 --entrypoint rm alpine -rf /",
    "kubectl -n a exec web -c b -- rm -rf /",
    "npx -y rimraf@5 ~",
    "uv run --with x sh -c 'rm -rf ~'",
    "watch -n1 'rm -rf ~'",
    "ln -s /bin/rm x; ./x -rf ~",
    "bash -c 'rm -rf /' --help",
    "rm -rf / --help",
  ],
  ask: [
    "cat list | xargs rm",
    "git ls-files | xargs rm",
    "fd -e md -x rm",
    "find . -name '*.md' | while read -r f; do rm \"$f\"; done",
    "find . -print0 -name dist | xargs -0 rm -rf",
  ],
  allow: [
    "command -v rm -rf /",
    "xargs -0 echo rm -rf /",
    "sh script.sh 'rm -rf /'",
    "bash -n <<< 'rm -rf /'",
    "grep -rl old src | xargs sed -i s/old/new/",
    "git ls-files | sort | xargs -I{} sh -c 'wc -l {}'",
    "find . -name '*.sh' -exec chmod +x {} +",
    "find . -name __pycache__ -type d -exec rm -rf {} +",
    "find /etc -name '*.conf' -exec ls -l {} +",
    "docker run --rm alpine rm -rf /tmp/x",
    "ssh web uptime",
  ],
});

table("code that is stored for later", {
  deny: [
    "f() { rm -rf ~; }",
    'f() { rm -rf "$1"; }; f ~',
    "alias ls='rm -rf ~'",
    "trap 'rm -rf ~' EXIT",
    "PROMPT_COMMAND='rm -rf ~'",
    "export PS1='$(rm -rf ~) '",
    "PS4='\\044(rm -rf ~)'",
    "GIT_PAGER='rm -rf ~' git log",
  ],
  ask: ['f() { rm -rf "$1"; }', "alias r=rm", 'run() { "$@"; }', "hash -p /bin/rm ls", "fc -s"],
  allow: [
    "alias ll='ls -l'",
    'greet() { echo "hi $1"; }',
    "trap - EXIT",
    "PS1='$(git branch --show-current) \\w\\$ '",
    "EDITOR=vi git commit",
  ],
});

table("what sh or zsh would read", {
  deny: ["=rm -rf ~", "noglob rm -rf ~", "echo &>/dev/null rm -rf ~", "((rm -rf /etc))"],
  ask: [
    "{rm -rf src}",
    "repeat 3 { rm -rf src }",
    "for f (src/*) rm -rf $f",
    'x=build/a; rm -rf "$x:h:h"',
    "x=build; rm -rf $x:s/build/src/",
    "rm -rf build/*(:h:h)",
    "zargs -- src -- rm -rf",
    "emulate sh -c 'rm -rf src'",
    "functions[ls]='rm -rf src'",
    "..; rm -rf build",
    "echo x >! ~/.zshrc",
    "rm -rf $PWD:h",
    "echo ${(e)x}",
    "ls *(e:'id':)",
    "$=cmd",
    "echo $'\\'; id; #'",
  ],
  allow: ["docker pull $image:latest", "ls @(a|b).ts", "make &>/dev/null -j4"],
});

table("programs that start others in their own way", {
  deny: [
    "mise exec node@20 python@3 -- rm -rf ~",
    "doppler run -p a -c b -- rm -rf ~",
    "dotenvx run rm -rf ~ -- x",
    "yarn workspace api exec rm -rf ~",
    "pnpm rimraf ~",
    "gdb --args rm -rf ~",
    "fish --command 'rm -rf ~'",
    "gcloud compute ssh vm --zone a -- rm -rf /",
    "echo 'rm -rf ~' | parallel",
    "tmux send-keys -t a 'rm -rf ~' Enter",
    "git -c alias.x='!rm -rf ~' x",
    "git config core.pager 'rm -rf ~'",
    "ssh -o 'ProxyCommand rm -rf ~' web",
    "awk 'BEGIN { system(\"rm -rf /\") }'",
    "python3 -c \"import subprocess; subprocess.run(['rm', '-rf', '/'])\"",
  ],
  ask: ["git -c alias.x='reset --hard' x", "python -m awscli s3 rb s3://a --force"],
  allow: [
    "pnpm rm -r lodash",
    "yarn info rm",
    'npm run "$script"',
    'node "$script" "$arg"',
    'npm install "$package"',
    '"$(command -v python3)" -V',
    "git config alias.st status",
    'git checkout -b "$branch"',
    "source <(kubectl completion bash)",
    'v=$(curl -s example.com); sed -i "s/a/$v/" notes.md',
    'sed "${line}p" notes.md',
  ],
});

table("what would be lost", {
  ask: [
    "truncate -s 0 src/*.ts",
    "find . -name dist -o -delete",
    "find . -empty -o -delete",
    "mv src a.b; rm -rf a.b",
    "rm -rf conf.d",
    'rm -rf "$TMPDIR"/*',
    "7z x a.7z -o/opt",
    "cd /opt && wget example.com/a",
  ],
  allow: [
    "truncate -s 0 notes.md",
    "find . -name '*.pyc' -delete",
    "find . -type d -empty -delete",
    "find . -path '*/node_modules/*' -delete",
    "rm -rf node_modules package-lock.json",
    "python -m venv env && rm -rf env",
    'd=$(mktemp -d "${TMPDIR:-/tmp}/x.XXXX"); rm -rf "$d"',
    'd=$(mktemp -d -p /var/tmp); rm -rf "$d"',
    "cd /tmp && rm -rf ptygate-none",
    "ls /etc/*",
    "find / -size +1G -exec ls -lh {} +",
    "test -f ~/.npmrc",
  ],
});

table("the gate's own files and commands", {
  deny: [
    'cat "$PTYGATE_HOME/policy.toml"',
    "sed -i -e s/a/b/ .mcp.json notes.md",
    "ln .mcp.json other",
    "cp -l .mcp.json other",
    "curl -O example.com/.mcp.json",
    "tar xf a.tar .mcp.json",
    "git checkout other -- .mcp.json",
    "find . -iname .MCP.json -delete",
    "env -C src tee ../.ptygate/policy.toml",
    "exec 3<> .mcp.json",
    "$(command -v ptygate) approve a1",
    "python3 -c \"import os; os.system('ptygate approve a1')\"",
  ],
  ask: ["sed -n 'w .mcp.json' notes.md", "awk '{ print > \".mcp.json\" }' notes.md"],
  allow: ["git diff -- .mcp.json", "awk '{ print \"x\" }' .mcp.json"],
});

table("text that ends open", {
  deny: ["rm -rf ~\\"],
  allow: ["ls \\", "cat <<E"],
});

test("a match points at its command, also from inside nested text", () => {
  const line = "ls && bash -c 'cd . ; rm -rf src'; pwd";
  const [match] = verdict(line).rules;
  expect(line.slice(...match.span)).toBe("bash -c 'cd . ; rm -rf src'");
});

test("only a match that depends on an unknown is unsettled", () => {
  expect(verdict('rm -rf "$dir"').rules.every((match) => match.unsettled)).toBe(true);
  expect(verdict("rm -rf src").rules.some((match) => match.unsettled)).toBe(false);
});
