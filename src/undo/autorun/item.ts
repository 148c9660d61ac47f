import { z } from "zod";
import { sha256 } from "../../common/digests.js";

/** What is at a guarded path, in a form that goes into JSON. */
export const itemSchema = z.object({
  /** `opaque` is too large to keep and show, or is no regular file. */
  kind: z.enum(["file", "symlink", "opaque"]),
  mode: z.number(),
  /** In base64: a file's content, a symlink's target, or a fingerprint. */
  data: z.string(),
});

export type Item = z.infer<typeof itemSchema>;

export const itemOf = (kind: Item["kind"], mode: number, bytes: Buffer): Item => ({
  kind,
  mode,
  data: bytes.toString("base64"),
});

export const bytesOf = ({ data }: Item): Buffer => Buffer.from(data, "base64");

export const contentOf = (item: Item | undefined): Buffer | undefined =>
  item?.kind === "file" ? bytesOf(item) : undefined;

export const isExecutable = ({ kind, mode }: Item): boolean => kind !== "symlink" && (mode & 0o111) !== 0;

/** Of a mode, only whether it lets the file run counts. */
export const isSameItem = (one: Item | undefined, other: Item | undefined): boolean =>
  one && other
    ? one.kind === other.kind && one.data === other.data && isExecutable(one) === isExecutable(other)
    : one === other;

export const digestOfItem = (item: Item): string => sha256(`${item.kind} ${isExecutable(item)} ${item.data}`);
