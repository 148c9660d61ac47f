// Real OpenSSH and git against the broker, with the set-ups that users have.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { startSshBroker } from "../../../src/credentials/ssh/ssh-broker.js";
import { brokerSite } from "../../support/broker-site.js";
import { onCleanup, shared } from "../../support/cleanup.js";
import { sshHost } from "../../support/peers/sshd.js";
import { lacks } from "../../support/programs.js";
import { cachedFolder } from "../../support/scratch.js";

const keyFolder = cachedFolder((cwd) => {
  const script = `new() { name=$1; shift; ssh-keygen -q -N '' -C $name -f $name "$@"; }
    for name in ed25519 ca other1 other2 other3 other4 other5 other6; do new $name -t ed25519; done
    new rsa -t rsa -b 2048 -m PEM
    for bits in 256 384 521; do new ecdsa$bits -t ecdsa -b $bits -m PKCS8; done
    cp ed25519 locked; ssh-keygen -qp -a1 -N passphrase -f locked
    cp rsa locked.pem; ssh-keygen -qp -m PEM -N passphrase -f locked.pem
    ssh-keygen -q -s ca -h -I host -n 127.0.0.1 ecdsa256.pub
    ssh-keygen -q -s rsa -h -I host -n elsewhere.test ecdsa384.pub
    ssh-keygen -q -s ca -h -I host -n 127.0.0.1 -V 20200101:20200102 ecdsa521.pub
    ssh-keygen -q -s ecdsa256 -h -I host -n 127.0.0.1 rsa.pub
    cat ed25519.pub rsa.pub ecdsa???.pub >authorized`;
  execFileSync("sh", ["-ec", script], { cwd });
});
const path = (name) => join(keyFolder(), name);
const read = (name) => readFileSync(path(name), "utf8");
const fingerprint = (name) =>
  execFileSync("ssh-keygen", ["-lf", path(`${name}.pub`)], { encoding: "utf8" }).split(" ")[1];

const server = shared(() => {
  const keys = ["rsa", "ecdsa256", "ecdsa384", "ecdsa521"];
  const settings = keys.flatMap((name) => [`HostKey=${path(name)}`, `HostCertificate=${path(`${name}-cert.pub`)}`]);
  return sshHost({ settings: [...settings, `AuthorizedKeysFile=${path("authorized")}`] });
});

/** `ssh` has the files of `~/.ssh`. In them and in `config`, PORT is the server's. */
async function started({ ssh = { id_ed25519: read("ed25519") }, config = "", files, before, ...options } = {}) {
  const { port, knownHosts } = await server();
  const box = "Host box\nHostName 127.0.0.1\nPort PORT\nHostKeyAlgorithms ssh-ed25519\n";
  // With no IdentityFile, ssh would try the keys of whoever runs the tests.
  const all = {
    known_hosts: readFileSync(knownHosts, "utf8"),
    config: `${config}\n${box}IdentityFile /nonexistent\n`,
    ...ssh,
  };
  const inHome = Object.entries(all).map(([name, text]) => [`home/.ssh/${name}`, text.replace(/\bPORT\b/g, port)]);
  const made = brokerSite({ files: { ...Object.fromEntries(inHome), ...files }, ...options });
  await before?.(made);
  const broker = await made.start(startSshBroker);
  const login = (flags = "") => made.sh(`ssh -F ${made.site.folder}/ssh_config -o BatchMode=yes ${flags} box echo in`);
  return { ...made, broker, login, at: { type: "ssh", host: "127.0.0.1", port } };
}

/** For `before`: starts the user's agent at `socket`, below the root, and runs `ssh-add` with `args`. */
const withAgent = (socket, args) => async (made) => {
  const agent = spawn("ssh-agent", ["-D", "-a", join(made.root, socket)]);
  onCleanup(() => agent.kill());
  await once(agent.stdout, "data");
  expect(await made.sh(`SSH_AUTH_SOCK=${made.root}/${socket} ssh-add ${args}`)).toMatchObject({ code: 0 });
};

const IN = { code: 0, stdout: "in\n", stderr: "" };

describe.skipIf(["ssh", "sshd", "cc"].some(lacks) || process.platform !== "linux")("the SSH broker", () => {
  const certificate = (type) => `${type}-cert-v01@openssh.com`;
  test.each([
    ["RSA with SHA-512", "rsa-sha2-512", () => `[127.0.0.1]:PORT ${read("rsa.pub")}`],
    ["RSA with SHA-256, under a wildcard", "rsa-sha2-256", () => `[127.0.?.*]:* ${read("rsa.pub")}`],
    ["ECDSA P-256, without a port", "ecdsa-sha2-nistp256", () => `127.0.0.1 ${read("ecdsa256.pub")}`],
    [
      "ECDSA P-384, with CRLF",
      "ecdsa-sha2-nistp384",
      () => `# a\r\nx,[127.0.0.1]:PORT ${read("ecdsa384.pub").trim()}\r\n`,
    ],
    ["ECDSA P-521", "ecdsa-sha2-nistp521", () => `[127.0.0.1]:PORT ${read("ecdsa521.pub")}`],
    ["an ECDSA certificate", certificate("ecdsa-sha2-nistp256"), () => `@cert-authority * ${read("ca.pub")}`],
    ["an RSA certificate", certificate("rsa-sha2-512"), () => `@cert-authority * ${read("ecdsa256.pub")}`],
  ])("knows a host by %s", async (_, algorithm, knownHosts) => {
    const { login, uses, at } = await started({ ssh: { id_ed25519: read("ed25519"), known_hosts: knownHosts() } });
    expect(await login(`-o HostKeyAlgorithms=${algorithm}`)).toEqual(IN);
    expect(uses).toEqual([at]);
  });

  test.each([
    ["another host's certificate", 384, () => `@cert-authority * ${read("rsa.pub")}`, "another host"],
    ["an expired certificate", 521, () => `@cert-authority * ${read("ca.pub")}`],
    ["an authority for other hosts", 256, () => `@cert-authority *,!*127.* ${read("ca.pub")}`, "another host"],
    ["a key that is listed, but not as an authority", 256, () => `* ${read("ca.pub")}`],
    [
      "another port's key",
      256,
      () => `127.0.0.1 ${read("ecdsa256.pub")}[127.0.0.1]:PORT ${read("rsa.pub")}`,
      "127.0.0.1:22",
    ],
  ])("does not take %s as proof", async (_, bits, knownHosts, knownAs = undefined) => {
    const { login, uses, at } = await started({ ssh: { id_ed25519: read("ed25519"), known_hosts: knownHosts() } });
    const algorithm = certificate(`ecdsa-sha2-nistp${bits}`);
    await login(`-o UserKnownHostsFile=/dev/null -o HostKeyAlgorithms=${algorithm}`);
    expect(uses).toEqual([{ ...at, hostKey: fingerprint(`ecdsa${bits}`), knownAs }]);
  });

  test("knows a host by its HostKeyAlias, hashed, in a file that the configuration names", async () => {
    const { login, uses, at } = await started({
      ssh: { id_ed25519: read("ed25519"), known_hosts: "", "other hosts": `build ${read("rsa.pub")}` },
      config: 'Match originalhost box\n  HostKeyAlias=build\n  UserKnownHostsFile "~/.ssh/other hosts" # work',
      before: ({ sh }) => sh('ssh-keygen -Hf "$HOME/.ssh/other hosts"'),
    });
    expect(await login("-o HostKeyAlgorithms=rsa-sha2-512")).toEqual(IN);
    expect(uses).toEqual([at]);
  });

  test.each([
    ["rsa", "work", "work"],
    ["ecdsa256", "work", "work"],
    ["ecdsa521", "work", "work"],
    ["ed25519", "a/b/127.0.0.1.key", "a/b/%h.key"],
  ])("logs in with a %s file that has no .pub", async (type, name, pattern) => {
    const config = `IdentitiesOnly yes\nIdentityFile ~/.ssh/${pattern}`;
    const { login, uses, at } = await started({ ssh: { [name]: read(type) }, config, hasMounts: false });
    expect(await login()).toEqual(IN);
    expect(uses).toEqual([at]);
  });

  test("offers the configured key first among many, and no other to a host that has none", async () => {
    const others = Object.fromEntries([1, 2, 3, 4, 5, 6].map((at) => [`a${at}`, read(`other${at}`)]));
    const { login, home } = await started({ ssh: { ...others, work: read("ed25519") } });
    expect(await login(`-o IdentitiesOnly=no -i ${home}/.ssh/work`)).toEqual(IN);
    expect((await login()).stderr).toMatch(/Permission denied \(publickey\)/);
  });

  test.each([
    ["SSH_AUTH_SOCK", { env: { SSH_AUTH_SOCK: "ROOT/home/agent" } }],
    ["IdentityAgent", { config: "IdentityAgent ~/agent", env: { SSH_AUTH_SOCK: "ROOT/gone" } }],
    ["a variable in IdentityAgent", { config: "IdentityAgent $VAULT", env: { VAULT: "ROOT/home/agent" } }],
  ])("uses the agent at %s, which cannot be emptied", async (_, options) => {
    const { login, sh, uses, at } = await started({
      ssh: {},
      before: withAgent("home/agent", path("rsa")),
      ...options,
    });
    expect(await sh("ssh-add -D")).toMatchObject({ code: 1 });
    expect(await login()).toEqual(IN);
    expect(uses).toEqual([at]);
  });

  test("uses a key that the user's agent limits to the host", async () => {
    const before = withAgent("agent", `-H ~/.ssh/known_hosts -h 127.0.0.1 ${path("ed25519")}`);
    const ssh = { known_hosts: `127.0.0.1 ${read("rsa.pub")}` };
    const { login } = await started({ ssh, before, env: { SSH_AUTH_SOCK: "ROOT/agent" } });
    expect(await login("-o HostKeyAlgorithms=rsa-sha2-512")).toEqual(IN);
  });

  test.each(["locked", "locked.pem"])("says what to do about %s, and asks nobody", async (name) => {
    const { login, uses, explained, home } = await started({ ssh: { work: read(name) } });
    expect(await login()).toMatchObject({ code: 255 });
    expect(uses).toEqual([]);
    expect(explained).toEqual([
      expect.stringContaining(`run \`ssh-add ${home}/.ssh/work\` in a terminal of their own, and`),
    ]);
  });

  test.each([
    ["the private key", () => "~/keys/sign"],
    ["the .pub", () => "~/keys/sign.pub"],
    ["the key itself", () => `key::${read("ed25519.pub").trim()}`],
  ])("signs a commit when user.signingkey names %s", async (name, signingKey) => {
    const { sh, uses } = await started({
      ssh: name === "the key itself" ? { work: read("ed25519"), "work.pub": read("ed25519.pub") } : {},
      hasMounts: false,
      files: {
        "home/keys/sign": read("ed25519"),
        "home/keys/sign.pub": read("ed25519.pub"),
        "home/signers": `t@example.invalid ${read("ed25519.pub")}`,
        "home/.gitconfig": `[includeIf "gitdir:ROOT/"]\npath = more\n[gpg]\nformat = ssh\n[gpg "ssh"]\nallowedSignersFile = ~/signers\nprogram = /opt/vault/sign\n`,
        "home/more": `[user]\nname = T\nemail = t@example.invalid\nsigningKey = "${signingKey()}"\n`,
      },
    });
    const script = "git init -qb main; git commit -qS --allow-empty -m signed; git log --format=%G?";
    expect(await sh(script)).toEqual({ code: 0, stdout: "G\n", stderr: "" });
    expect(uses).toEqual([{ type: "sign", format: "ssh", key: fingerprint("ed25519"), label: "ed25519" }]);
  });

  test.each([true, false])("with mounts %s, puts no key in its folder, and covers each one", async (hasMounts) => {
    const { broker, site, home } = await started({
      hasMounts,
      ssh: { "conf.d/key": read("rsa"), "conf.d/hosts": "# password: hunter2\nIdentityFile ~/aws.pem" },
      config: "Include conf.d/* ROOT/work/config\nCertificateFile ~/.ssh/conf.d/key",
      files: { "home/aws.pem": read("rsa"), "work/config": "Include ROOT/secret", secret: "token hunter2" },
      before: ({ site, home }) => site.zones.hide(join(home, ".ssh/conf.d"), true),
    });
    const entries = readdirSync(site.folder, { recursive: true, withFileTypes: true }).filter((one) => one.isFile());
    const published = entries.map(({ parentPath, name }) => readFileSync(join(parentPath, name), "utf8")).join("");
    expect(published).toContain(read("rsa.pub").split(" ")[1]);
    for (const secret of ["hunter2", read("rsa").split("\n")[9]]) expect(published).not.toContain(secret);
    expect(broker.replaced.map(({ path }) => path)).toContain(join(home, "aws.pem"));
  });
});
