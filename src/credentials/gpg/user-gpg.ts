// Runs the user's own gpg outside the sandbox, with fixed arguments.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { isAbsolute, join } from "node:path";
import type { Readable } from "node:stream";
import { expandHome, SYSTEM_PATH } from "../../common/locations.js";
import { childStdio } from "../../common/process/children.js";
import type { BrokerSite } from "../broker.js";
import { gitSettingsOf } from "../keys/git-settings.js";
import { Refusal } from "../keys/request-server.js";
import { withTimeout } from "../keys/time-limit.js";
import type { GpgResult } from "./git-request.js";

const READ_TIMEOUT_MS = 20_000;
/** Time for the user to type a passphrase. */
const SIGN_TIMEOUT_MS = 300_000;
const MAX_OUTPUT_BYTES = 1024 * 1024;

/** Each can name a program for gpg or its agent to run. */
const CONFIG_FILES = ["gpg.conf", "gpg-agent.conf", "common.conf", "scdaemon.conf"];

/** What pinentry needs in order to reach the user. */
const PASSED_VARIABLES =
  /^(DISPLAY|WAYLAND_DISPLAY|XAUTHORITY|DBUS_SESSION_BUS_ADDRESS|XDG_(RUNTIME_DIR|SESSION_TYPE|CURRENT_DESKTOP)|GPG_TTY|TERM|PINENTRY_USER_DATA|LANG|LC_\w+|TZ|USER|LOGNAME)$/;

/** Fetching or importing a signer's key would let a signature send a name out, or change the keyring. */
const FIXED_OPTIONS = ["--batch", "--no-tty", "--disable-dirmngr", "--no-auto-key-retrieve", "--no-auto-key-import"];

export interface SigningKey {
  readonly fingerprint: string;
  readonly userId?: string;
  /** For `--local-user`. */
  readonly selector: string;
}

/** The first key that can sign in the output of `--with-colons`, which GnuPG's doc/DETAILS describes. */
export function parseSigningKey(listing: string, signer: string): SigningKey | undefined {
  for (const block of listing.split(/^(?=sec:)/m)) {
    const records = block.split("\n").map((line) => line.split(":"));
    const field = (type: string): string[] =>
      records.flatMap((one) => (one[0] === type && one[1] !== "r" && one[9]) || []);
    const [fingerprint, ...subkeys] = field("fpr").filter((one) => /^[0-9A-F]+$/.test(one));
    if (!fingerprint || records[0]?.[0] !== "sec" || !/^[^D]*S[^D]*$/.test(records[0][11] ?? "")) continue;
    const exactId = /^(?:0x)?([0-9a-f]+)!$/i.exec(signer)?.[1]?.toUpperCase();
    const exact = exactId && [fingerprint, ...subkeys].find((one) => one.endsWith(exactId));
    const userId = field("uid")[0]?.replace(/\\x([0-9a-f]{2})/g, (_, hex) => String.fromCharCode(Number(`0x${hex}`)));
    return { fingerprint, userId, selector: exact ? `${exact}!` : fingerprint };
  }
  return undefined;
}

async function collect(stream: Readable | null): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of stream ?? []) {
    bytes += chunk.length;
    if (bytes > MAX_OUTPUT_BYTES) throw new Error("gpg printed too much.");
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

export class UserGpg {
  constructor(
    private readonly site: BrokerSite,
    private readonly home: string,
    private readonly signal: AbortSignal,
  ) {}

  async findKey(signer: string): Promise<SigningKey | undefined> {
    const { stdout } = await this.#run(["--with-colons", "--list-secret-keys", "--", signer], READ_TIMEOUT_MS);
    return parseSigningKey(stdout.toString(), signer);
  }

  sign({ selector }: SigningKey, payload: Buffer): Promise<GpgResult> {
    return this.#run(["--status-fd=2", "-bsau", selector], SIGN_TIMEOUT_MS, payload);
  }

  /** With the data given separately, gpg accepts only a detached signature, so nothing is decrypted. */
  async verify(signature: string, payload: Buffer): Promise<GpgResult> {
    const folder = mkdtempSync(join(this.site.owner.runFolder, "gpg-"));
    try {
      const file = join(folder, "signature");
      writeFileSync(file, signature);
      return await this.#run(["--keyid-format=long", "--status-fd=1", "--verify", file, "-"], READ_TIMEOUT_MS, payload);
    } finally {
      rmSync(folder, { recursive: true, force: true });
    }
  }

  #program(): string {
    const { site } = this;
    const setting = gitSettingsOf(site).findLast(
      ({ name, isConditional }) => !isConditional && /^gpg\.(openpgp\.)?program$/.test(name),
    );
    const usable = (name: string): string | undefined => {
      if (isAbsolute(name)) return site.owner.agentCanChange(name) ? undefined : name;
      return name.includes("/") ? undefined : site.owner.trustedProgram(name);
    };
    const program = (setting && usable(expandHome(setting.value, site.owner.home))) || usable("gpg");
    if (!program) throw new Refusal("gpg is not on the client's PATH.");
    return program;
  }

  #run(args: readonly string[], limitMs: number, input?: Buffer): Promise<GpgResult> {
    const { site, home } = this;
    const changeable = CONFIG_FILES.map((name) => join(home, name)).find((file) => site.owner.agentCanChange(file));
    if (changeable) throw new Refusal(`the sandbox can change ${changeable}, so gpg cannot run outside it.`);
    const passed = Object.entries(site.owner.env).filter(([name]) => PASSED_VARIABLES.test(name));
    const env = { ...Object.fromEntries(passed), PATH: SYSTEM_PATH, HOME: site.owner.home, GNUPGHOME: home };
    return withTimeout(this.signal, limitMs, async (signal) => {
      const stdio = childStdio("pipe", "pipe", "pipe");
      const options = { cwd: "/", env, stdio, signal, killSignal: "SIGKILL" as const };
      const child = spawn(this.#program(), [...FIXED_OPTIONS, ...args], options);
      child.stdin?.on("error", () => undefined).end(input);
      try {
        const ending = [collect(child.stdout), collect(child.stderr), once(child, "close")] as const;
        const [stdout, stderr, [code]] = await Promise.all(ending);
        return { code: code ?? 2, stdout, stderr };
      } finally {
        child.kill("SIGKILL");
      }
    });
  }
}
