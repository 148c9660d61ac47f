// Answers a sandbox's DNS queries by itself. No query is passed on, so DNS carries nothing out.

const HEADER_BYTES = 12;
const MAX_LABEL_BYTES = 63;
const MAX_NAME_CHARS = 253;
const [TYPE_A, CLASS_IN] = [1, 1];
const [NO_ERROR, FORMAT_ERROR, NAME_ERROR, NOT_IMPLEMENTED] = [0, 1, 3, 4];
const [RESPONSE, OPCODE, RECURSION_DESIRED, RECURSION_AVAILABLE] = [0x8000, 0x7800, 0x100, 0x80];
/** The question's name by reference, type A, class IN, a minute to live, and four bytes of data. */
const ANSWER_START = Buffer.from("c00c000100010000003c0004", "hex");

const LABEL = /^[\w-]+$/;
/** getaddrinfo would read a name that ends in a number as an address. */
const NEVER_A_HOST = /(?:^|\.)(?:invalid|arpa|\d+|0x[\da-f]*)$/;

interface Question {
  /** Absent if it cannot be a host's name. */
  readonly name?: string;
  readonly wantsAddress: boolean;
  readonly end: number;
}

function questionOf(query: Buffer): Question | undefined {
  const labels: string[] = [];
  let at = HEADER_BYTES;
  for (let length = query[at]; length !== 0; length = query[at]) {
    if (length === undefined || length > MAX_LABEL_BYTES || at > HEADER_BYTES + MAX_NAME_CHARS) return undefined;
    labels.push(query.toString("latin1", at + 1, at + 1 + length));
    at += 1 + length;
  }
  const end = at + 5;
  if (end > query.length) return undefined;
  const name = labels.join(".").toLowerCase();
  const isPlain = labels.length > 0 && name.length <= MAX_NAME_CHARS && labels.every((label) => LABEL.test(label));
  const isHost = isPlain && !NEVER_A_HOST.test(name.replace(/\.home\.arpa$/, ".home"));
  const wantsAddress = query.readUInt16BE(at + 1) === TYPE_A && query.readUInt16BE(at + 3) === CLASS_IN;
  return { name: isHost ? name : undefined, wantsAddress, end };
}

/** Any other type than A gets an empty answer. Undefined if the packet deserves none. */
export function answerQuery(query: Buffer, addressOf: (name: string) => string): Buffer | undefined {
  if (query.length < HEADER_BYTES || query.readUInt16BE(2) & RESPONSE) return undefined;
  const flags = query.readUInt16BE(2) & (OPCODE | RECURSION_DESIRED);
  const question = query.readUInt16BE(4) === 1 ? questionOf(query) : undefined;
  const code = flags & OPCODE ? NOT_IMPLEMENTED : !question ? FORMAT_ERROR : question.name ? NO_ERROR : NAME_ERROR;
  const name = code === NO_ERROR && question?.wantsAddress ? question.name : undefined;
  const address = name && (/(?:^|\.)localhost$/.test(name) ? "127.0.0.1" : addressOf(name));
  const answer = address ? [ANSWER_START, Buffer.from(address.split(".").map(Number))] : [];
  const response = Buffer.concat([query.subarray(0, question?.end ?? HEADER_BYTES), ...answer]).fill(
    0,
    2,
    HEADER_BYTES,
  );
  response.writeUInt16BE(RESPONSE | flags | RECURSION_AVAILABLE | code, 2);
  response.writeUInt16BE(question ? 1 : 0, 4);
  response.writeUInt16BE(address ? 1 : 0, 6);
  return response;
}
