// A machine, and an internet for it to reach. Each has its own network namespace, and the only link is the veth pair
// between them, so nothing can reach a real network. It needs root. Tests use it through `lab.ts`, which has an example.
import { execFileSync, spawn } from "node:child_process";
import { appendFileSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer as createHttpServer } from "node:http";
import { createServer as createHttpsServer } from "node:https";
import { createServer } from "node:net";
import { privateHost } from "../daemon/private-host.js";
import { certificateAuthority } from "./certificate-authority.js";
import { serveDns } from "./dns-server.js";
import { namespaceSockets } from "./namespace-sockets.js";

export const MACHINE_ADDRESS = "192.0.2.2";
export const MACHINE_ADDRESS6 = "2001:db8::2";
export const DNS_ADDRESS = "198.51.100.53";
/** The mock CA, on the machine. It is also all that the system's store holds. */
export const CA_FILE = "/etc/ssl/certs/ca-certificates.crt";
/** The account that servers run as. */
export const SERVER_USER = "git";

/** The far side takes every IPv4 address as its own, so a connection to one without a server is refused at once. */
const internetLinks = (machinePid) => `
  link add wan type veth peer name eth0 netns ${machinePid}
  link set lo up
  address add 192.0.2.1/24 dev wan
  address add 2001:db8::1/64 dev wan nodad
  link set wan up
  route add ${MACHINE_ADDRESS} dev wan table local
  route add local default dev lo table local
  route add local 2001:db8:1::/48 dev lo`;

const MACHINE_LINKS = `
  address add ${MACHINE_ADDRESS}/24 dev eth0
  address add ${MACHINE_ADDRESS6}/64 dev eth0 nodad
  link set eth0 up
  route add default via 192.0.2.1
  route add default via 2001:db8::1`;

/** Duplicate address detection would delay IPv6 by a second or two. */
function configureLinks(pid, input) {
  const script = "cd /proc/sys/net/ipv6; echo 1 >ip_nonlocal_bind; echo 0 | tee conf/*/accept_dad; ip -batch -";
  execFileSync("nsenter", ["--net", `--target=${pid}`, "sh", "-ec", script], { input });
}

function configureMachine({ path }, ca) {
  rmSync(path("/etc/ssl/certs"), { recursive: true, force: true });
  mkdirSync(path("/etc/ssl/certs"), { recursive: true });
  const files = {
    "/etc/resolv.conf": `nameserver ${DNS_ADDRESS}\n`,
    "/etc/hosts": "127.0.0.1 localhost machine\n::1 localhost\n",
    "/etc/nsswitch.conf": "passwd: files\ngroup: files\nshadow: files\nhosts: files dns\n",
    [CA_FILE]: ca.pem,
    [`/etc/ssl/certs/${ca.hashName}`]: ca.pem,
  };
  // The real machine's mirrors and proxies are not this one's.
  const inherited = ["/etc/gitconfig", "/etc/pip.conf", "/etc/npmrc", "/etc/environment"];
  for (const name of [...Object.keys(files), ...inherited]) rmSync(path(name), { force: true });
  for (const [name, text] of Object.entries(files)) writeFileSync(path(name), text);
}

/** The kernel's own count of the TCP segments and UDP datagrams that arrived in a namespace, listened for or not. */
function packetCounts(pid) {
  const [ipv4, ipv6] = ["snmp", "snmp6"].map((name) => readFileSync(`/proc/${pid}/net/${name}`, "utf8"));
  function counter(protocol, name) {
    const [names, values] = ipv4.match(new RegExp(`^${protocol}:.*`, "gm")).map((line) => line.split(" "));
    return Number(values[names.indexOf(name)]) + Number(ipv6.match(`${protocol}6${name}\\s+(\\d+)`)?.[1] ?? 0);
  }
  return { tcp: counter("Tcp", "InSegs"), udp: counter("Udp", "InDatagrams") + counter("Udp", "NoPorts") };
}

/** `onStarted` is told how to stop each server and program, should that happen before `close`. */
export async function mockInternet({ users = [], onStarted = () => {}, ...options } = {}) {
  const [sockets, machine] = await Promise.all([
    namespaceSockets(["unshare", "--net"]),
    privateHost({ ...options, users: [...users, SERVER_USER], hostname: "machine" }),
  ]);
  configureLinks(sockets.pid, internetLinks(machine.pid));
  configureLinks(machine.pid, MACHINE_LINKS);
  mkdirSync(machine.path("/var/lib/mock-ca"), { mode: 0o700 });
  const ca = certificateAuthority(machine.path("/var/lib/mock-ca"));
  configureMachine(machine, ca);

  const log = [];
  const answers = new Map();
  const dns = await sockets.bind(53, DNS_ADDRESS);
  serveDns(dns, (name, type) => {
    log.push({ kind: "dns", name, type });
    const answer = answers.get(name);
    return typeof answer === "function" ? answer(type) : answer;
  });

  const stops = new Set();
  function stopLater(stop) {
    stops.add(stop);
    onStarted(() => stops.delete(stop) && stop());
  }

  /** What serves on `addresses`, in the namespace of `getSockets`. Each method takes port 0 for a free one. */
  function serversAt(name, addresses, getSockets, aliases = []) {
    async function listen(server, wanted) {
      const { listen } = await getSockets();
      const logged = (socket) => log.push({ kind: "tcp", host: name, address: socket.localAddress, port });
      stopLater(await listen(server.prependListener("connection", logged), wanted, addresses[0]));
      const { port } = server.address();
      for (const address of addresses.slice(1)) {
        const { pauseOnConnect, allowHalfOpen } = server;
        const twin = createServer({ pauseOnConnect, allowHalfOpen, noDelay: true });
        twin.on("connection", (socket) => server.emit("connection", socket));
        stopLater(await listen(twin, port, address));
      }
      return port;
    }
    const withLog = (server) =>
      server.prependListener("request", ({ method, url, headers, socket }) =>
        log.push({ kind: "http", host: name, method, url, headers, servername: socket.servername }),
      );
    return {
      /** Any `net`, `tls`, `http` or `https` server. It resolves with the port, as the next three do. */
      listen,
      tcp: (port, onSocket, more) => listen(createServer({ noDelay: true, ...more }, onSocket), port),
      http: (handler, port = 80) => listen(withLog(createHttpServer(handler)), port),
      https: (handler, port = 443) => listen(withLog(createHttpsServer(ca.issue(name, ...aliases), handler)), port),
      /** Resolves with a `dgram` socket for each address. */
      udp: (port) =>
        Promise.all(
          addresses.map(async (address) => {
            const socket = await (await getSockets()).bind(port, address);
            stopLater(() => socket.close());
            return socket.on("message", (data) =>
              log.push({ kind: "udp", host: name, address, port, data: `${data}` }),
            );
          }),
        ),
    };
  }

  function start({ command, args, env }, options) {
    const child = spawn(command, args, { env, ...options });
    const exited = new Promise((resolve) => child.once("exit", resolve));
    stopLater(() => child.kill(options?.killSignal) && exited);
    return child;
  }

  /** Programs on the far side see the machine's files, which spares a second copy of /etc. */
  const farProgram = (user, argv, env) => machine.program(user, argv, env, { networkOf: sockets.pid });

  let hosts = 0;
  /** A mock host with an IPv4 and an IPv6 address of its own, which DNS gives for its name and `aliases`. */
  function host(name, { aliases = [], addresses } = {}) {
    hosts++;
    addresses ??= [`203.0.113.${1 + (hosts % 254)}`, `2001:db8:1::${hosts}`];
    for (const each of [name, ...aliases]) answers.set(each, addresses);
    return {
      name,
      address: addresses[0],
      address6: addresses[1],
      ...serversAt(name, addresses, () => sockets, aliases),
      program: farProgram,
      /** Starts a program on the far side. A server must be told to listen on this host's `address`. */
      start: (user, argv, { env, ...options } = {}) => start(farProgram(user, argv, env), options),
    };
  }

  let machineSockets;
  const onMachine = () => {
    machineSockets ??= namespaceSockets(["nsenter", "--net", `--target=${machine.pid}`]);
    return machineSockets;
  };

  return {
    host,
    ca,
    /** What arrived, in order: `dns` queries, and at servers `tcp` connections, `http` requests and `udp` datagrams. */
    log,
    packetCounts: () => packetCounts(sockets.pid),
    /** Sets a name's addresses: a list, a function from the query's type to a list, or nothing for no such name. */
    answer: (name, addresses) => void answers.set(name, addresses),
    /** Connects from the far side. */
    connect: sockets.connect,
    machine: {
      ...machine,
      /** Servers on the machine's loopback. */
      ...serversAt("localhost", ["127.0.0.1"], onMachine),
      /** The same servers on other addresses of the machine. */
      at: (...addresses) => serversAt("localhost", addresses, onMachine),
      connect: async (port, address = "127.0.0.1") => (await onMachine()).connect(port, address),
      start: (user, argv, { env, ...options } = {}) => start(machine.program(user, argv, env), options),
      addToHostsFile: (address, ...names) =>
        appendFileSync(machine.path("/etc/hosts"), `${address} ${names.join(" ")}\n`),
    },
    async close() {
      await Promise.all([...stops].map((stop) => stop()));
      stops.clear();
      dns.close();
      await Promise.all([sockets.close(), (await machineSockets)?.close(), machine.close()]);
    },
  };
}
