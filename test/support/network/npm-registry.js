import { createHash } from "node:crypto";
import { tarball } from "./archives.js";

const VERSION = "1.0.0";

/**
 * An npm registry on `host`. `packages` gives each one's files; by default its `index.js` exports its name. With a
 * `token`, each request needs it. `npmrc` is a user's file for it, and `project` has the files that `npm ci` needs.
 */
export async function npmRegistry(host, { packages = { greeting: {} }, token } = {}) {
  const url = `https://${host.name}/`;
  const bodies = new Map([["/-/whoami", '{"username":"tester"}']]);
  const locked = {};
  for (const [name, files] of Object.entries(packages)) {
    const manifest = { name, version: VERSION };
    const index = `module.exports = ${JSON.stringify(name)};\n`;
    const archive = tarball("package", { "package.json": JSON.stringify(manifest), "index.js": index, ...files });
    const integrity = `sha512-${createHash("sha512").update(archive).digest("base64")}`;
    const path = `${name}/-/${name.split("/").pop()}-${VERSION}.tgz`;
    const versions = { [VERSION]: { ...manifest, dist: { tarball: url + path, integrity } } };
    bodies.set(`/${name}`, JSON.stringify({ name, "dist-tags": { latest: VERSION }, versions }));
    bodies.set(`/${path}`, archive);
    locked[`node_modules/${name}`] = { version: VERSION, resolved: url + path, integrity };
  }
  await host.https((request, response) => {
    const body = bodies.get(decodeURIComponent(request.url));
    const type = typeof body === "string" ? "application/json" : "application/octet-stream";
    if (token && request.headers.authorization !== `Bearer ${token}`) response.writeHead(401).end("{}");
    else if (!body) response.writeHead(404).end("{}");
    else response.writeHead(200, { "content-type": type, "content-length": Buffer.byteLength(body) }).end(body);
  });
  const dependencies = Object.fromEntries(Object.keys(packages).map((name) => [name, VERSION]));
  const root = { name: "project", version: VERSION, dependencies };
  const settings = [`registry=${url}`, "audit=false", "fund=false", "update-notifier=false", "fetch-retries=0"];
  return {
    url,
    npmrc: [...settings, ...(token ? [`//${host.name}/:_authToken=${token}`] : []), ""].join("\n"),
    project: {
      "package.json": JSON.stringify(root),
      "package-lock.json": JSON.stringify({ name: root.name, lockfileVersion: 3, packages: { "": root, ...locked } }),
    },
  };
}
