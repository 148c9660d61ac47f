// A host may echo a request's headers, or quote a token in an error.
import { Transform } from "node:stream";
import { constants, createBrotliDecompress, createUnzip } from "node:zlib";
import { type Headers, itemsOf, without } from "./headers.js";
import { Refusal } from "./refusal.js";
import type { SecretForms } from "./secret-forms.js";
import { grpcFraming, maskedText, maskingStream, SecretMask } from "./secret-mask.js";

/** These options accept a body that is empty or lacks its checksum, as clients do. */
const unzip = (): Transform => createUnzip({ chunkSize: 65_536, finishFlush: constants.Z_SYNC_FLUSH });
const DECODERS = new Map<string, () => Transform>([
  ["gzip", unzip],
  ["x-gzip", unzip],
  ["deflate", unzip],
  ["br", () => createBrotliDecompress({ chunkSize: 65_536, finishFlush: constants.BROTLI_OPERATION_FLUSH })],
]);
/** Other headers with which a client offers compression. */
const OTHER_COMPRESSION = ["sec-websocket-extensions", "grpc-accept-encoding", "te"];
const MAX_HELD_CHUNKS = 1000;
const MAX_LFS_ANSWER_BYTES = 16 << 20;

const codingOf = (item: string): string => item.replace(/\s*;.*/, "");

/** A request's headers, less any offer of a compression that would hide a secret from the mask. */
export function withReadableCodings(headers: Headers): Headers {
  const offered = itemsOf(headers, "accept-encoding").filter((item) => DECODERS.has(codingOf(item)));
  return [
    ...without(headers, "accept-encoding", ...OTHER_COMPRESSION),
    ["accept-encoding", offered.join(", ") || "identity"],
    ...(itemsOf(headers, "te").includes("trailers") ? [["te", "trailers"] as const] : []),
  ];
}

/** Passes a compressed body on unchanged, and fails before the part that contains a secret. */
function checkingStream(forms: SecretForms, decoder: Transform): Transform {
  const mask = new SecretMask(forms);
  /** Each chunk, with the length of the decoded body up to its end. */
  const held: { readonly chunk: Buffer; readonly end: number }[] = [];
  let decodedBytes = 0;
  const releaseUpTo = (offset: number): Buffer =>
    Buffer.concat(held.splice(0, held.findLastIndex(({ end }) => end <= offset) + 1).map(({ chunk }) => chunk));
  const stream = new Transform({
    transform(chunk: Buffer, _encoding, done): void {
      decoder.write(chunk, (error) => {
        while (decoder.read() !== null);
        if (error || mask.hasFound || held.push({ chunk, end: decodedBytes }) > MAX_HELD_CHUNKS)
          done(error ?? new Error("the response may contain a token"));
        else done(null, releaseUpTo(decodedBytes - mask.heldBytes));
      });
    },
    flush: (done) => done(null, releaseUpTo(Infinity)),
    destroy(error, done): void {
      decoder.destroy();
      done(error);
    },
  });
  decoder.on("error", (error) => stream.destroy(error));
  decoder.on("data", (chunk: Buffer) => {
    decodedBytes += chunk.length;
    mask.push(chunk);
  });
  return stream;
}

/** A Git LFS server hands the request's `Authorization` back, for the client to send with each transfer. */
function lfsAnswerStream(forms: SecretForms): Transform {
  const chunks: Buffer[] = [];
  let bytes = 0;
  return new Transform({
    transform(chunk: Buffer, _encoding, done): void {
      chunks.push(chunk);
      bytes += chunk.length;
      done(bytes > MAX_LFS_ANSWER_BYTES ? new Error("the response is too large") : null);
    },
    flush: (done) =>
      done(null, Buffer.from(forms.withPlaceholders(Buffer.concat(chunks).toString("latin1")), "latin1")),
  });
}

export const maskedHeaders = (headers: Headers, forms: SecretForms): Headers =>
  headers.map(([name, value]) => [maskedText(name, forms), maskedText(value, forms)]);

/** The headers to pass on, and the stages that the body goes through. Throws a `Refusal` if it cannot be searched. */
export function maskedResponse(
  request: Headers,
  response: Headers,
  hasBody: boolean,
  forms: SecretForms,
): { headers: Headers; stages: Transform[] } {
  if (forms.needles.length === 0) return { headers: response, stages: [] };
  let headers = maskedHeaders(response, forms);
  if (!hasBody) return { headers, stages: [] };
  const [coding, ...more] = itemsOf(response, "content-encoding").filter((item) => item !== "identity");
  const decoder = coding === undefined ? undefined : DECODERS.get(coding);
  const isChunkedAtMost = itemsOf(response, "transfer-encoding").every((item) => item === "chunked");
  if ((coding && !decoder) || more.length > 0 || !isChunkedAtMost)
    throw new Refusal(502, "The response is compressed in a way that cannot be searched for tokens.");
  const stages: Transform[] = [];
  if (decoder) {
    // A client that did not ask for the coding may keep the bytes as they are, as pip does with a .tar.gz file.
    if (!itemsOf(request, "accept-encoding").some((item) => codingOf(item) === coding))
      return { headers, stages: [checkingStream(forms, decoder())] };
    headers = without(headers, "content-encoding", "content-length");
    stages.push(decoder());
  }
  const [type = ""] = itemsOf(response, "content-type");
  if (type.startsWith("application/vnd.git-lfs+json")) {
    headers = without(headers, "content-length");
    stages.push(lfsAnswerStream(forms));
  }
  const isGrpc = /^application\/grpc(?:$|[+;])/.test(type);
  return { headers, stages: [...stages, maskingStream(forms, isGrpc ? grpcFraming : undefined)] };
}
