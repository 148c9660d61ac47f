import { execFileSync } from "node:child_process";
import { gzipSync } from "node:zlib";

const BLOCK = 512;

function tarEntry(name, text) {
  const data = Buffer.from(text);
  const header = Buffer.alloc(BLOCK);
  const octal = (value, digits) => value.toString(8).padStart(digits, "0");
  const fields = { 0: name, 100: "0000644", 124: octal(data.length, 11), 136: octal(1e9, 11), 148: " ".repeat(8) };
  for (const [offset, value] of Object.entries({ ...fields, 156: "0", 257: "ustar\x0000" }))
    header.write(value, +offset);
  const checksum = header.reduce((sum, byte) => sum + byte);
  header.write(`${octal(checksum, 6)}\0`, 148);
  return [header, data, Buffer.alloc(-data.length & (BLOCK - 1))];
}

/** A `.tar.gz` of `files` under `folder`. It is made here, since the benchmark needs hundreds. */
export function tarball(folder, files) {
  const entries = Object.entries(files).flatMap(([name, text]) => tarEntry(`${folder}/${name}`, text));
  return gzipSync(Buffer.concat([...entries, Buffer.alloc(2 * BLOCK)]));
}

const ZIP = `import json, sys, zipfile
with zipfile.ZipFile(sys.stdout.buffer, "w", zipfile.ZIP_DEFLATED) as archive:
    for name, text in json.load(sys.stdin).items(): archive.writestr(name, text)`;

export const zip = (files) => execFileSync("python3", ["-c", ZIP], { input: JSON.stringify(files) });
