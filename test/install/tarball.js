import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";

/** ELF's number for each processor. */
const MACHINES = { x64: 62, arm64: 183 };
/** What Node 20 itself needs. */
const OLDEST_GLIBC_MINOR = 28;
const NEEDLESS = /^(src|test|bench|scripts|node_modules)\/|(^|\/)\.|\.(tsx?|map|tgz|log)$/;

/** Unpacks the tarball in `folder`, checks its contents, and returns the processors that it has native files for. */
export function checkTarball(tarball, folder) {
  execFileSync("tar", ["-xpf", tarball, "-C", folder]);
  const root = join(folder, "package");
  const files = readdirSync(root, { recursive: true });
  assert.deepEqual(
    files.filter((file) => NEEDLESS.test(file)),
    [],
  );
  const { scripts } = JSON.parse(readFileSync(join(root, "package.json"), "utf8"));
  assert.deepEqual(
    Object.keys(scripts).filter((name) => /^(pre|post)?install$/.test(name)),
    [],
  );

  const native = (name) => join(root, "dist/sandbox/native", name);
  const arches = files.flatMap((file) => file.match(/\/supervisor-(\w+)$/)?.[1] ?? []);
  assert.ok(arches.includes(process.arch), "The tarball has no supervisor for this machine.");
  for (const arch of arches) {
    const supervisor = native(`supervisor-${arch}`);
    const addons = ["credentials", "inotify", "job/terminal"].map((name) => native(`${name}-${arch}.node`));
    assert.equal(statSync(supervisor).mode & 0o555, 0o555, `Not everyone can run ${supervisor}.`);
    for (const file of [supervisor, ...addons]) assert.equal(readFileSync(file).readUInt16LE(18), MACHINES[arch], file);
    assert.doesNotMatch(execFileSync("readelf", ["-lW", supervisor], { encoding: "utf8" }), /INTERP/);
    for (const addon of addons) {
      const versions = execFileSync("readelf", ["-VW", addon], { encoding: "utf8" }).matchAll(/GLIBC_2\.(\d+)/g);
      const newest = Math.max(...[...versions].map(([, minor]) => Number(minor)));
      assert.ok(newest > 0 && newest <= OLDEST_GLIBC_MINOR, `${addon} needs glibc 2.${newest}.`);
    }
  }
  return arches.sort();
}
