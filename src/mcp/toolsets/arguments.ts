// The argument schemas that the toolsets share.
import { z } from "zod";

export const MEGABYTE = 1024 * 1024;
const HOUR_MS = 3_600_000;

/** A NUL ends a string in the kernel and vanishes in a shell, so what ran would not be what was judged. */
const plainText = z.string().refine((text) => !text.includes("\0"), "It may not contain a NUL character");
export const command = plainText.refine((text) => Buffer.byteLength(text) <= MEGABYTE, "It is above the limit of 1 MB");
export const path = plainText.min(1).max(4096);
export const label = z
  .string()
  .min(1)
  .max(64)
  .refine((text) => !/\p{C}/u.test(text), "It may not contain control characters");
const variableName = z.string().refine((name) => /^[A-Za-z_]\w*$/.test(name), "It is not a variable's name");
export const variables = z.record(variableName, plainText.max(100_000));
export const width = z.int().min(2).max(1000);
export const height = z.int().min(2).max(500);
export const milliseconds = z.int().min(0).max(HOUR_MS);
export const terminalId = z.string().max(64);
export const port = z.int().min(1).max(65_535);
export const baud = z.int().min(50).max(20_000_000);
export const unconfined = z
  .boolean()
  .describe("Ask the human to run this one whole command outside the sandbox, when that is in the way.")
  .optional();

/** For a limit or a feature that is not offered: 0 means that it is off. */
export const onlyZero = (instead: string): z.ZodOptional<z.ZodNumber> =>
  z
    .number()
    .describe("Only 0.")
    .refine((value) => value === 0, `It can only be 0. ${instead}`)
    .optional();
