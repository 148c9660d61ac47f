import { execFileSync } from "node:child_process";
import { generateKeyPairSync } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { isIP } from "node:net";
import { join } from "node:path";

const openssl = (...args) => execFileSync("openssl", args, { encoding: "utf8", stdio: "pipe" });

function newKey(file) {
  const { privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
  writeFileSync(file, privateKey.export({ type: "pkcs8", format: "pem" }), { mode: 0o600 });
  return file;
}

function certificate(key, subject, extensions, signer = []) {
  const added = extensions.flatMap((extension) => ["-addext", extension]);
  return openssl(
    "req",
    "-x509",
    "-config",
    "/dev/null",
    "-days",
    "2",
    "-key",
    key,
    "-subj",
    subject,
    ...added,
    ...signer,
  );
}

/** A throwaway CA with its files in `folder`. `issue` gives the `key` and `cert` of a server with those names. */
export function certificateAuthority(folder) {
  const [caKey, serverKey] = ["ca.key", "server.key"].map((name) => newKey(join(folder, name)));
  const file = join(folder, "ca.pem");
  const pem = certificate(caKey, "/CN=Mock internet CA", [
    "basicConstraints=critical,CA:TRUE",
    "keyUsage=critical,keyCertSign",
    "subjectKeyIdentifier=hash",
  ]);
  writeFileSync(file, pem);
  return {
    pem,
    /** The name under which OpenSSL looks for it in a folder of certificates. */
    hashName: `${openssl("x509", "-hash", "-noout", "-in", file).trim()}.0`,
    issue(...names) {
      const alternatives = names.map((name) => `${isIP(name) ? "IP" : "DNS"}:${name}`);
      const extensions = [
        `subjectAltName=${alternatives}`,
        "extendedKeyUsage=serverAuth",
        "authorityKeyIdentifier=keyid",
      ];
      const cert = certificate(serverKey, "/O=Mock host", extensions, ["-CA", file, "-CAkey", caKey]);
      return { key: readFileSync(serverKey, "utf8"), cert };
    },
  };
}
