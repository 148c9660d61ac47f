// Parses a supervisor's reports: a 32-bit length, then NUL-terminated fields. native/connection.c writes them.

export type SupervisorReport =
  | { readonly kind: "root"; readonly pid: number }
  | { readonly kind: "unseen"; readonly pid: number }
  | { readonly kind: "gone"; readonly id: number }
  /** It needs the egress proxy. */
  | { readonly kind: "network"; readonly id: number }
  | {
      readonly kind: "loaded" | "requested";
      readonly id: number;
      readonly pid: number;
      readonly file: string;
      readonly cwd: string;
      readonly argv: readonly string[];
    };

export const WORD_BYTES = 4;

/** The kernel allows 6 MB for a program's arguments. */
export const MAX_REPORT_BYTES = 8 * 1024 * 1024;

/** An answer has 31 bits for its id, and every pid fits in that too. */
const parseId = (field = ""): number | undefined =>
  /^\d{1,10}$/.test(field) && Number(field) < 2 ** 31 ? Number(field) : undefined;

function parseReport(bytes: Buffer): SupervisorReport | undefined {
  const fields = bytes.toString().split("\0");
  const isTerminated = fields.pop() === "";
  const [kind, first, second, file, cwd] = fields;
  const [id, pid] = [parseId(first), parseId(second)];
  if (!isTerminated || id === undefined) return undefined;
  if (kind === "root" || kind === "unseen") return { kind, pid: id };
  if (kind === "gone" || kind === "network") return { kind, id };
  if (kind !== "loaded" && kind !== "requested") return undefined;
  if (pid === undefined || file === undefined || cwd === undefined) return undefined;
  return { kind, id, pid, file, cwd, argv: fields.slice(5) };
}

export class ReportReader {
  /** Concatenated only when enough bytes have arrived, or a long report would be copied again with each chunk. */
  #chunks: Buffer[] = [];
  #bufferedBytes = 0;
  #neededBytes = WORD_BYTES;
  #isValid = true;

  constructor(private readonly onReport: (report: SupervisorReport) => void) {}

  /** Returns false from the first invalid report on, and delivers nothing after it. */
  read(chunk: Buffer): boolean {
    if (!this.#isValid) return false;
    this.#chunks.push(chunk);
    this.#bufferedBytes += chunk.length;
    if (this.#bufferedBytes < this.#neededBytes) return true;
    let bytes = this.#chunks.length > 1 ? Buffer.concat(this.#chunks) : chunk;
    for (;;) {
      const end = WORD_BYTES + (bytes.length < WORD_BYTES ? 0 : bytes.readUInt32LE());
      if (bytes.length < end && end <= MAX_REPORT_BYTES) {
        this.#chunks = bytes.length > 0 ? [bytes] : [];
        this.#bufferedBytes = bytes.length;
        this.#neededBytes = end;
        return true;
      }
      const report = end <= MAX_REPORT_BYTES ? parseReport(bytes.subarray(WORD_BYTES, end)) : undefined;
      this.#isValid = report !== undefined;
      if (!report) return false;
      this.onReport(report);
      bytes = bytes.subarray(end);
    }
  }
}
