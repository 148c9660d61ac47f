import { type ChainHead, parseObject } from "../chain.js";
import { isRegularFile, readFirstLine, readLines } from "../log-lines.js";
import { type Handover, keyMembers } from "../maintenance-events.js";
import type { Checkpoint } from "../record-schema.js";
import { type PrivateKey, PublicKey } from "./key-pair.js";

interface Succession {
  readonly handover: Handover;
  readonly key: PublicKey;
}

const HANDOVERS = Buffer.from('"handovers":');

/** No line starts like this, so a voucher and a checkpoint's signature cannot be used for each other. */
const vouchedText = ({ seq, prev, key }: Omit<Handover, "voucher">): string =>
  `ptygate audit key ${seq} ${prev} ${key}`;

/** The keys of one log, each signed by the one before. Every file repeats them, so they outlive retention. */
export class KeyHistory {
  constructor(
    readonly first: PublicKey,
    private readonly successions: readonly Succession[] = [],
  ) {}

  /** The history in a file's first line, if that line can be authenticated from the `trusted` key alone. */
  static fromLine(line: Buffer, trusted: PublicKey): KeyHistory | undefined {
    const members = keyMembers.safeParse(parseObject(line)).data;
    if (!members) return undefined;
    const first = members.first_key === undefined ? trusted : PublicKey.decode(members.first_key);
    if (!first) return undefined;
    const successions: Succession[] = [];
    for (const handover of members.handovers ?? []) {
      const before = successions.at(-1);
      const key = PublicKey.decode(handover.key);
      if (!key || handover.seq <= (before?.handover.seq ?? 0)) return undefined;
      if (!(before?.key ?? first).verifyText(vouchedText(handover), handover.voucher)) return undefined;
      successions.push({ handover, key });
    }
    const history = new KeyHistory(first, successions);
    const isTrusted = history.keys.some((key) => key.equals(trusted));
    return isTrusted && history.current.signed(line) && history.signed(line) ? history : undefined;
  }

  /** From the last of `files` that starts with an authentic line. */
  static find(files: readonly string[], trusted: PublicKey): KeyHistory {
    for (const file of files.toReversed()) {
      const line = readFirstLine(file);
      const history = line && KeyHistory.fromLine(line, trusted);
      if (history) return history;
    }
    return new KeyHistory(trusted);
  }

  /** The longest history in any line of `files`, for a copy in which the log's files were concatenated. */
  static async longestIn(files: readonly string[], trusted: PublicKey): Promise<KeyHistory | undefined> {
    let longest: KeyHistory | undefined;
    for (const file of files.filter(isRegularFile)) {
      for await (const lines of readLines(file)) {
        for (const { bytes } of lines) {
          const history = bytes.includes(HANDOVERS) ? KeyHistory.fromLine(bytes, trusted) : undefined;
          if (history && history.keys.length > (longest?.keys.length ?? 0)) longest = history;
        }
      }
    }
    return longest;
  }

  get keys(): PublicKey[] {
    return [this.first, ...this.successions.map(({ key }) => key)];
  }

  get current(): PublicKey {
    return this.successions.at(-1)?.key ?? this.first;
  }

  get handovers(): Handover[] {
    return this.successions.map(({ handover }) => handover);
  }

  /** The members that store this history in a file's first line. */
  get members(): Pick<Checkpoint, "first_key" | "handovers"> {
    return this.successions.length === 0 ? {} : { first_key: this.first.encoded, handovers: this.handovers };
  }

  keyAt(seq: number): PublicKey {
    return this.successions.findLast(({ handover }) => handover.seq <= seq)?.key ?? this.first;
  }

  /** A key is valid only for its own range of the log. */
  signed(line: Buffer): boolean {
    return this.keyAt(Number(parseObject(line)?.seq)).signed(line);
  }

  /** The history in which `next` signs from the line after `head`. */
  withHandover(head: ChainHead, current: PrivateKey, next: PublicKey): KeyHistory {
    const claim = { seq: head.seq + 1, prev: head.hash, key: next.encoded };
    const handover = { ...claim, voucher: current.signText(vouchedText(claim)) };
    return new KeyHistory(this.first, [...this.successions, { handover, key: next }]);
  }
}
