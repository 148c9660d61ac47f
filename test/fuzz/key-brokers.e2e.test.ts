import { execFileSync, spawnSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { describe, expect } from "vitest";
import { parseGitRequest } from "../../src/credentials/gpg/git-request.js";
import { parseSigningKey } from "../../src/credentials/gpg/user-gpg.js";
import { parseGitConfig } from "../../src/credentials/keys/git-settings.js";
import { framed, messagesIn, Refusal } from "../../src/credentials/keys/request-server.js";
import { identitiesAnswer, parseAgentRequest, parseIdentities } from "../../src/credentials/ssh/agent-messages.js";
import { parseHostKey } from "../../src/credentials/ssh/host-key.js";
import { parseKeyFile, publicKeyLine } from "../../src/credentials/ssh/key-files.js";
import { KnownKey, parseKnownHosts } from "../../src/credentials/ssh/known-hosts.js";
import { destinationOf, parseSshArguments } from "../../src/credentials/ssh/login-target.js";
import { parseSshConfig } from "../../src/credentials/ssh/ssh-config.js";
import { WireReader } from "../../src/credentials/ssh/wire.js";
import { lacks } from "../support/programs.js";
import { cachedFolder } from "../support/scratch.js";
import { bindMessage, loginData, newSshKey, signMessage, sshsigData } from "../support/ssh-messages.js";
import { chunkSizes, chunksOf, damage, damaged, fuzz, listOf } from "./fuzzing.js";

const HOST = newSshKey();
const SESSION = Buffer.alloc(32, 1);
const TYPES = ["ed25519", "ecdsa", "rsa"];

const folder = cachedFolder((cwd) => {
  const script = `ssh-keygen -qN '' -t ed25519 -f ed25519; ssh-keygen -qN '' -t ecdsa -m PEM -f ecdsa
    ssh-keygen -qN '' -t rsa -b 1024 -f rsa
    for type in ${TYPES.join(" ")}; do ssh-keygen -qs $type -h -I id -n a.test $type.pub; done`;
  execFileSync("sh", ["-ec", script], { cwd });
});
const read = (name) => readFileSync(join(folder(), name));
const blobIn = (name) => Buffer.from(`${read(name)}`.split(" ")[1], "base64");

/** Runs a program with the path of a file that holds `text` as its last argument. */
function runOn(text, program, ...args) {
  const file = join(folder(), "input");
  writeFileSync(file, text);
  return spawnSync(program, [...args, file], { encoding: "utf8" });
}

/** Undefined for a refusal. Any other error is a finding. */
function unlessRefused(parse) {
  try {
    return parse();
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
  }
}

const bytes = fc.uint8Array({ maxLength: 40 }).map(Buffer.from);
const joined = (parts, maxLength, separator = "") =>
  listOf(fc.constantFrom(...parts), maxLength).map((all) => all.join(separator));
const name = fc.constantFrom("a.test", "ab.test", "b");
const pattern = fc.constantFrom(
  "*",
  "a*",
  "*.test",
  "?",
  "a.test",
  "b",
  "*a*b*",
  "!a.test",
  "!?",
  "a?.t*t",
  "[a.test]:2",
);
const patterns = fc.array(pattern, { minLength: 1, maxLength: 3 });

const sshLine = fc.oneof(
  patterns.map((all) => `Host ${all.join(" ")}`),
  fc.tuple(fc.constantFrom("host", "!host", "originalhost"), patterns).map(([word, all]) => `Match ${word} ${all}`),
  fc
    .tuple(
      fc.constantFrom("", " \t", "#"),
      fc.constantFrom("HostName", "hostkeyalias"),
      fc.constantFrom(" ", "=", " = ", "\t"),
      fc.constantFrom("b", '"c.test"', "'d'", "e # f", "g\r"),
    )
    .map((parts) => parts.join("")),
  fc.constantFrom("Port 2", "PORT=3", "Match all", ""),
);

const SSH_OPTIONS = [["-p", "2"], ["-p3"], ["-4vp", "4"], ["-o", "Port=5"], ["-oHostName c"], ["-l", "p"], ["-T"]];
const sshOptions = listOf(fc.constantFrom(...SSH_OPTIONS), 3).map((all) => all.flat());

const settingsOf = ({ stdout }) => Object.fromEntries(stdout.split("\n").map((line) => line.split(" ")));

const gitLine = fc.oneof(
  fc.constantFrom("[user]", '[GPG "Ssh"]', "[a] b = c", "# a = b", "; c", "flag", ""),
  joined(["a", " ", '"b #c"', '\\"', "\\\\", "\\n", "\\\n", ";d", "#e", '""', "="], 6).map(
    (value) => `\tKey = ${value}`,
  ),
);

describe.skipIf(lacks("ssh"))("the key brokers", () =>
  fuzz({
    "any split gives the same messages": [
      100,
      listOf(bytes, 6),
      chunkSizes,
      async (messages, sizes) => {
        const found = [];
        for await (const one of messagesIn(chunksOf(Buffer.concat(messages.map(framed)), sizes), 40)) found.push(one);
        expect(found).toEqual(messages);
      },
    ],

    "a damaged binding is refused, or still proves the same host and session": [
      300,
      damage,
      (edits) => {
        const request = unlessRefused(() => parseAgentRequest(damaged(bindMessage(HOST, SESSION), edits)));
        if (request?.type !== "bind") return;
        const key = unlessRefused(() => parseHostKey(request.hostKey));
        if (key?.hasSigned(request.sessionId, request.signature)) {
          expect([key.blob, request.sessionId]).toEqual([HOST.blob, SESSION]);
        }
      },
    ],

    "data counts as a login or a commit's signature only if it starts as one": [
      500,
      fc.constantFrom(loginData(HOST.blob, SESSION), loginData(HOST.blob, SESSION, HOST.blob), sshsigData("git")),
      damage,
      (whole, edits) => {
        const data = damaged(whole, edits);
        const { signed } = parseAgentRequest(signMessage(HOST.blob, data));
        if (signed.kind === "login") expect(new WireReader(data).string()).toEqual(signed.sessionId);
        if (signed.hostKey) expect(data.subarray(data.length - signed.hostKey.length)).toEqual(signed.hostKey);
        if (signed.namespace === "git") expect(data.subarray(0, 13)).toEqual(sshsigData("git").subarray(0, 13));
      },
    ],

    "a list of keys is read back, and a damaged one only ever refused": [
      100,
      listOf(fc.record({ blob: bytes, comment: fc.string() }), 4),
      damage,
      (identities, edits) => {
        expect(parseIdentities(identitiesAnswer(identities))).toEqual(identities);
        unlessRefused(() => parseIdentities(damaged(identitiesAnswer(identities), edits)));
      },
    ],

    "no damaged certificate vouches for another key or name": [
      300,
      fc.constantFrom(...TYPES),
      damage,
      (type, edits) => {
        const whole = blobIn(`${type}-cert.pub`);
        const original = { authority: blobIn(`${type}.pub`), principals: ["a.test"] };
        expect(parseHostKey(whole).certificate).toEqual(original);
        const key = unlessRefused(() => parseHostKey(damaged(whole, edits)));
        if (key?.certificate) expect([key.blob, key.certificate]).toEqual([original.authority, original]);
      },
    ],

    "what is shown of a damaged key file is one line, with none of its private half": [
      200,
      fc.constantFrom(...TYPES),
      damage,
      (type, edits) => {
        expect(parseKeyFile("key", `${read(type)}`, () => "").identity.blob).toEqual(blobIn(`${type}.pub`));
        const { identity } = parseKeyFile("key", `${damaged(read(type), edits)}`, () => "") ?? {};
        if (!identity) return;
        expect(publicKeyLine(identity)).toMatch(/^\S+ \S+ key\n$/);
        // Only the lengths of the fields that follow could fit in the few bytes more.
        expect(identity.blob.length).toBeLessThan(blobIn(`${type}.pub`).length + 8);
      },
    ],

    "known_hosts names a host exactly when ssh-keygen finds it": [
      25,
      listOf(fc.tuple(fc.constantFrom("", " ", "# "), patterns, fc.constantFrom("\n", " comment\n", "\r\n")), 3),
      name,
      (lines, host) => {
        const text = lines.map(([start, names, end]) => `${start}${names}\t${HOST.line}${end}`).join("");
        const isFound = runOn(text, "ssh-keygen", "-F", host, "-f").status === 0;
        expect(new KnownKey(parseKnownHosts(text), HOST).belongsTo({ host, port: 22 })).toBe(isFound);
      },
    ],

    "a configuration leads to the host that `ssh -G` gives": [
      25,
      listOf(sshLine, 8),
      name,
      (lines, alias) => {
        const text = `${lines.join("\n")}\n`;
        const { hostname, port, hostkeyalias } = settingsOf(runOn(text, "ssh", "-G", alias, "-F"));
        const found = destinationOf({ user: { directives: parseSshConfig(text) } }, alias);
        expect(found).toEqual({ host: hostname, port: Number(port), keyAlias: hostkeyalias });
      },
    ],

    "a command line names the host that `ssh -G` gives": [
      25,
      sshOptions,
      fc.constantFrom("a", "git@a", "ssh://git@a:6", "ssh://a", "u@v@::1"),
      sshOptions,
      (before, destination, after) => {
        const words = [...before, destination, ...after, "ls", "-p7"];
        const { hostname, port } = settingsOf(spawnSync("ssh", ["-GF", "none", ...words], { encoding: "utf8" }));
        const { alias, host = alias, port: given = "22" } = parseSshArguments(["ssh", ...words]);
        expect([host, given]).toEqual([hostname, port]);
      },
    ],

    "git's configuration is read as git reads it": [
      25,
      fc.constantFrom("", "\ufeff"),
      listOf(gitLine, 6),
      fc.constantFrom("\n", "\r\n"),
      (start, lines, newline) => {
        const text = `${start}[core]\n${lines.join("\n")}\n`.replaceAll("\n", newline);
        const { status, stdout } = runOn(text, "git", "config", "--list", "-z", "--file");
        fc.pre(status === 0);
        const expected = Array.from(stdout.matchAll(/([^\0\n]+)\n([^\0]*)\0/g), ([, key, value]) => [key, value]);
        expect(parseGitConfig(text)).toEqual(expected);
      },
    ],

    "gpg signs only what starts as a git object, for a signer that it listed": [
      300,
      damage,
      (edits) => {
        const commit = `tree ${"a".repeat(40)}\nauthor A\ncommitter A\n\ntext`;
        const message = Buffer.from(["4", "", "--status-fd=2", "-bsau", "Ada", commit].join("\0"));
        expect(parseGitRequest(message)).toEqual({ type: "sign", signer: "Ada", payload: Buffer.from(commit) });
        const request = unlessRefused(() => parseGitRequest(damaged(message, edits)));
        if (request) expect(`${request.payload}`).toMatch(/^tree [0-9a-f]{40}\nauthor /);
        const listing = Buffer.from("sec:u:255:22:AB:1:::u:::scSC:\nfpr:::::::::12AB:\nuid:u::::1::H::Ada:\n");
        expect(parseSigningKey(`${damaged(listing, edits)}`, "AB!")?.selector ?? "0").toMatch(/^[0-9A-F]+!?$/);
      },
    ],
  }),
);
