// The network tests rest on these: an empty log means something only if what arrives is logged.
import { text } from "node:stream/consumers";
import { expect, test } from "vitest";
import { gitServer } from "./git-server.js";
import { describeInLab, sharedLab } from "./lab.js";
import { npmRegistry } from "./npm-registry.js";
import { sshServer } from "./ssh-server.js";

const lab = sharedLab();

describeInLab("the mock internet", () => {
  test("serves and logs HTTPS by name, over IPv4 and IPv6", async () => {
    const { host, user, log } = await lab();
    const web = host("www.example.test");
    await web.https((_, response) => response.end("hello "));
    const fetched = await user().sh("for v in 4 6; do curl -sS -$v https://www.example.test/$v; done");
    expect(fetched).toEqual({ code: 0, stdout: "hello hello ", stderr: "" });
    expect(log).toContainEqual({ kind: "dns", name: web.name, type: "AAAA" });
    expect(log.filter(({ kind }) => kind !== "dns")).toMatchObject([
      { kind: "tcp", address: web.address, port: 443 },
      { kind: "http", url: "/4", servername: web.name },
      { kind: "tcp", address: web.address6, port: 443 },
      { kind: "http", url: "/6" },
    ]);
  });

  test("gives any answer, and counts packets that no server takes", async () => {
    const { answer, machine, user, packetCounts } = await lab();
    answer("rebound.test", ["127.0.0.1"]);
    machine.addToHostsFile("203.0.113.200", "listed.test");
    const port = await machine.tcp(0, (socket) => socket.end("local"));
    const { sh } = user({ isRoot: true });
    expect((await sh(`bash -c 'cat </dev/tcp/rebound.test/${port}'`)).stdout).toBe("local");
    expect(await text(await machine.connect(port))).toBe("local");
    expect((await sh("getent hosts unknown.test")).code).toBe(2);
    const before = packetCounts();
    const refused = await sh("bash -c 'echo >/dev/udp/listed.test/9; echo >/dev/tcp/listed.test/9'");
    expect(refused.stderr).toContain("Connection refused");
    expect(packetCounts()).toEqual({ tcp: before.tcp + 1, udp: before.udp + 1 });
  });

  test("serves git and npm", async () => {
    const internet = await lab();
    const forge = internet.host("git.example.test");
    const [repository, sshd] = [await gitServer(internet, forge), await sshServer(internet, forge)];
    const { npmrc, project } = await npmRegistry(internet.host("packages.example.test"), { token: "made-up" });
    const { sh } = internet.user({ files: project, homeFiles: { ...sshd.homeFiles, ".npmrc": npmrc } });
    const push = (url, message) =>
      `git clone -q ${url} ${message}; (cd ${message}; git commit -qm ${message} --allow-empty; git push -q)`;
    const script = `${push(repository.httpsUrl, "https")}; ${push(repository.sshUrl, "ssh")}; npm ci -s`;
    expect(await sh(`${script}; node -p 'require("greeting")'`)).toEqual({ code: 0, stdout: "greeting\n", stderr: "" });
    repository.commit({ "a.txt": "a" });
    expect(repository.git("log", "--format=%s")).toBe("Change a.txt\nssh\nhttps\nChange README.md\n");
  });
});
