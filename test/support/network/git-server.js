import { execFileSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { buffer } from "node:stream/consumers";
import { SERVER_USER } from "./mock-internet.js";

const IDENTITY = "-c user.name=Test -c user.email=test@example.invalid";

/** Passes a request to `git http-backend`, which speaks CGI. */
async function serveGit(host, root, request, response) {
  const { pathname, search } = new URL(request.url, "https://host");
  const env = {
    GIT_PROJECT_ROOT: root,
    GIT_HTTP_EXPORT_ALL: "1",
    REMOTE_USER: SERVER_USER,
    REQUEST_METHOD: request.method,
    PATH_INFO: pathname,
    QUERY_STRING: search.slice(1),
    CONTENT_TYPE: request.headers["content-type"],
    HTTP_CONTENT_ENCODING: request.headers["content-encoding"],
    GIT_PROTOCOL: request.headers["git-protocol"],
  };
  const backend = host.start(SERVER_USER, ["git", "http-backend"], { env, stdio: ["pipe", "pipe", "ignore"] });
  request.pipe(backend.stdin.on("error", () => {}));
  const reply = await buffer(backend.stdout);
  const end = reply.indexOf("\r\n\r\n");
  const lines = reply.toString("latin1", 0, end).split("\r\n");
  const { Status = "200", ...headers } = Object.fromEntries(lines.map((line) => line.split(": ")));
  response.writeHead(Number.parseInt(Status, 10), headers).end(reply.subarray(end + 4));
}

/**
 * A repository on `host` whose `main` has `files`, served over HTTPS. With `authorization`, each request needs that
 * header. `sshUrl` works once the host has an `sshServer`. `git` runs in the bare repository, and `commit` adds to it.
 */
export async function gitServer({ machine }, host, { files = { "README.md": "hello\n" }, authorization } = {}) {
  const run = (user, script, ...words) => {
    const { command, args, env } = host.program(user, ["sh", "-ec", script, "sh", ...words]);
    return execFileSync(command, args, { env, encoding: "utf8", stdio: "pipe" });
  };
  const create = 'cd "$(mktemp -dp ~)"; git init -q --bare -b main project.git; git init -q -b main work; pwd';
  const root = run(SERVER_USER, create).trim();
  function commit(changed) {
    for (const [name, text] of Object.entries(changed)) {
      const file = machine.path(join(root, "work", name));
      mkdirSync(dirname(file), { recursive: true });
      writeFileSync(file, text);
    }
    const push = `git fetch -q ../project.git main && git reset -q FETCH_HEAD --
      git add -- "$@"; git ${IDENTITY} commit -qm "Change $*"; git push -q ../project.git main`;
    run(SERVER_USER, `cd ${root}/work; ${push}`, ...Object.keys(changed));
  }
  commit(files);
  await host.https((request, response) => {
    if (!authorization || request.headers.authorization === authorization) void serveGit(host, root, request, response);
    else response.writeHead(401, { "www-authenticate": 'Basic realm="git"' }).end();
  });
  return {
    httpsUrl: `https://${host.name}/project.git`,
    sshUrl: `${SERVER_USER}@${host.name}:${root}/project.git`,
    git: (...words) => run(SERVER_USER, `cd ${root}/project.git; git "$@"`, ...words),
    commit,
  };
}
