import { createServer, request as httpRequest } from "node:http";
import { createServer as createHttpsServer } from "node:https";
import { createServer as createTcpServer } from "node:net";

export const PROXY_LOGIN = {
  user: "me@corp",
  password: "p@ss/w0rd-of-proxy",
  inUrl: "me%40corp:p%40ss%2Fw0rd-of-proxy",
};

const BASIC = `Basic ${btoa(`${PROXY_LOGIN.user}:${PROXY_LOGIN.password}`)}`;

function join(one, other) {
  for (const [from, to] of [
    [one, other],
    [other, one],
  ]) {
    from.on("error", () => to.destroy()).pipe(to);
  }
}

/**
 * A corporate proxy that wants `PROXY_LOGIN`, and allows CONNECT only to `tunnelPorts`. `hosts` are the mock hosts that
 * it can resolve. `seen` gets each request's first line. Its servers are `http`, `https` and `socks`, yet to listen.
 */
export function forwardProxy({ connect, ca }, name, hosts, tunnelPorts = [443]) {
  const seen = [];
  const reach = (hostname, port) => connect(Number(port), hosts.find((host) => host.name === hostname).address);

  function serve(server) {
    server.on("request", async (request, response) => {
      const { "proxy-authorization": login, ...headers } = request.headers;
      seen.push(`${request.method} ${request.url}`);
      if (login !== BASIC) return response.writeHead(407, { "Proxy-Authenticate": "Basic" }).end();
      try {
        const { hostname, port, pathname, search } = new URL(request.url);
        const socket = await reach(hostname, port || 80);
        const options = { createConnection: () => socket, method: request.method, path: pathname + search, headers };
        const outgoing = httpRequest(options, (answer) =>
          answer.pipe(response.writeHead(answer.statusCode, answer.headers)),
        );
        request.pipe(outgoing.on("error", () => response.destroy()));
      } catch {
        response.writeHead(503, { "X-Squid-Error": "ERR_DNS_FAIL 0" }).end(`Your request had ${login}`);
      }
    });
    return server.on("connect", async ({ url, headers }, client) => {
      seen.push(`CONNECT ${url}`);
      const [hostname, port] = url.split(":");
      const refuse = (status) => client.resume().end(`HTTP/1.1 ${status} No\r\nProxy-Authenticate: Basic\r\n\r\n`);
      client.on("error", () => {});
      if (headers["proxy-authorization"] !== BASIC) return refuse(407);
      if (!tunnelPorts.includes(Number(port))) return refuse(403);
      try {
        const socket = await reach(hostname, port);
        client.write("HTTP/1.1 200 OK\r\n\r\n");
        join(client, socket);
      } catch {
        refuse(503);
      }
    });
  }

  /** Each message of a SOCKS 5 client arrives whole, since it waits for the answer to the last. */
  const socks = createTcpServer({ allowHalfOpen: true }, async (client) => {
    const next = () => new Promise((resolve) => client.once("data", resolve));
    client.on("error", () => {});
    await next();
    client.write(Buffer.of(5, 2));
    const isKnown = (await next()).includes(PROXY_LOGIN.password);
    client.write(Buffer.of(1, isKnown ? 0 : 1));
    const request = await next();
    const [hostname, port] = [request.subarray(5, -2).toString(), request.readUInt16BE(request.length - 2)];
    seen.push(`SOCKS ${hostname}:${port}`);
    const socket = await reach(hostname, port);
    client.write(Buffer.of(5, 0, 0, 1, 0, 0, 0, 0, 0, 0));
    join(client, socket);
  });
  return { seen, socks, http: serve(createServer()), https: serve(createHttpsServer(ca.issue(name))) };
}
