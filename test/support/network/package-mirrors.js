// Mirrors for pip, cargo and Go, each with one package named `greeting`. Each gives the user's configuration for it.
import { createHash } from "node:crypto";
import { tarball, zip } from "./archives.js";

const serveFiles = (host, bodies) =>
  host.https(({ url }, response) => {
    const type = url.endsWith("/") ? "text/html" : "application/octet-stream";
    response.writeHead(url in bodies ? 200 : 404, { "content-type": type }).end(bodies[url]);
  });

export async function pipMirror(host) {
  const wheel = "/files/greeting-1.0.0-py3-none-any.whl";
  await serveFiles(host, {
    "/simple/greeting/": `<!DOCTYPE html><a href="${wheel}">greeting</a>`,
    [wheel]: zip({
      "greeting.py": 'print("hello")\n',
      "greeting-1.0.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0.0\n",
      "greeting-1.0.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
      "greeting-1.0.0.dist-info/RECORD": "",
    }),
  });
  return { ".config/pip/pip.conf": `[global]\nindex-url = https://${host.name}/simple/\n` };
}

export async function cargoMirror(host) {
  const crate = tarball("greeting-1.0.0", {
    "Cargo.toml": '[package]\nname = "greeting"\nversion = "1.0.0"\n',
    "src/lib.rs": 'pub const TEXT: &str = "hello";\n',
  });
  const cksum = createHash("sha256").update(crate).digest("hex");
  await serveFiles(host, {
    "/index/config.json": JSON.stringify({ dl: `https://${host.name}/crates` }),
    "/index/gr/ee/greeting": JSON.stringify({ name: "greeting", vers: "1.0.0", deps: [], features: {}, cksum }),
    "/crates/greeting/1.0.0/download": crate,
  });
  const mirror = `[source.mirror]\nregistry = "sparse+https://${host.name}/index/"\n`;
  return { ".cargo/config.toml": `[source.crates-io]\nreplace-with = "mirror"\n${mirror}` };
}

export async function goMirror(host) {
  const [name, manifest] = ["example.com/greeting", "module example.com/greeting\n"];
  await serveFiles(host, {
    [`/${name}/@v/v1.0.0.info`]: '{"Version":"v1.0.0"}',
    [`/${name}/@v/v1.0.0.mod`]: manifest,
    [`/${name}/@v/v1.0.0.zip`]: zip({ [`${name}@v1.0.0/go.mod`]: manifest, [`${name}@v1.0.0/hello.txt`]: "hello" }),
  });
  return { ".config/go/env": `GOPROXY=https://${host.name}\nGOSUMDB=off\nGOFLAGS=-modcacherw\n` };
}
