// What a supervisor sends: a 32-bit length, and fields that each end in a NUL. native/link.c writes them.

export type SupervisorReport =
  | { readonly kind: "root"; readonly pid: number }
  | { readonly kind: "unseen"; readonly pid: number }
  | { readonly kind: "gone"; readonly id: number }
  | {
      readonly kind: "loaded" | "requested";
      readonly id: number;
      readonly pid: number;
      readonly file: string;
      readonly cwd: string;
      readonly argv: readonly string[];
    };

export const WORD_BYTES = 4;

/** The kernel takes 6 MB for a program's arguments. */
export const MAX_REPORT_BYTES = 8 * 1024 * 1024;

/** An answer has 31 bits for its id, and no process has a larger one. */
const parseId = (field = ""): number | undefined =>
  /^\d{1,10}$/.test(field) && Number(field) < 2 ** 31 ? Number(field) : undefined;

function parseReport(bytes: Buffer): SupervisorReport | undefined {
  const fields = bytes.toString().split("\0");
  const isWhole = fields.pop() === "";
  const [kind, first, second, file, cwd] = fields;
  const [id, pid] = [parseId(first), parseId(second)];
  if (!isWhole || id === undefined) return undefined;
  if (kind === "root" || kind === "unseen") return { kind, pid: id };
  if (kind === "gone") return { kind, id };
  if (kind !== "loaded" && kind !== "requested") return undefined;
  if (pid === undefined || file === undefined || cwd === undefined) return undefined;
  return { kind, id, pid, file, cwd, argv: fields.slice(5) };
}

export class ReportReader {
  /** Joined only once there are enough, or a long report would be copied again with each chunk. */
  #chunks: Buffer[] = [];
  #heldBytes = 0;
  #wantedBytes = WORD_BYTES;
  #isSound = true;

  constructor(private readonly hear: (report: SupervisorReport) => void) {}

  /** False from the first thing that is no report. Nothing after it is heard. */
  read(chunk: Buffer): boolean {
    if (!this.#isSound) return false;
    this.#chunks.push(chunk);
    this.#heldBytes += chunk.length;
    if (this.#heldBytes < this.#wantedBytes) return true;
    let bytes = this.#chunks.length > 1 ? Buffer.concat(this.#chunks) : chunk;
    for (;;) {
      const end = WORD_BYTES + (bytes.length < WORD_BYTES ? 0 : bytes.readUInt32LE());
      if (bytes.length < end && end <= MAX_REPORT_BYTES) {
        this.#chunks = bytes.length > 0 ? [bytes] : [];
        this.#heldBytes = bytes.length;
        this.#wantedBytes = end;
        return true;
      }
      const report = end <= MAX_REPORT_BYTES ? parseReport(bytes.subarray(WORD_BYTES, end)) : undefined;
      this.#isSound = report !== undefined;
      if (!report) return false;
      this.hear(report);
      bytes = bytes.subarray(end);
    }
  }
}
