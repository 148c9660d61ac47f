/** Every response is searched for each form, and a program can add some by varying the user name beside a token. */
const MAX_VARIANTS = 8;

/** Such a password also occurs in downloads, which masking would damage. It is masked beside its user name. */
const TOO_PLAIN = /^(?:.{0,7}|[A-Za-z][a-z]{0,11})$/s;

/** The characters that `bytes` alone decide in a longer base64 text, at each of the three alignments. */
const base64Forms = (bytes: Buffer): string[] =>
  [0, 1, 2].flatMap((offset) => {
    const whole = Buffer.concat([Buffer.alloc(offset), bytes]).toString("base64");
    const form = whole.slice(Math.ceil((offset * 4) / 3), Math.floor(((offset + bytes.length) * 4) / 3));
    return [form, form.replaceAll("+", "-").replaceAll("/", "_")];
  });

function escapedForms(text: string): string[] {
  const [json, url] = [JSON.stringify(text).slice(1, -1), encodeURIComponent(Buffer.from(text).toString())];
  const lowerCaseUrl = url.replace(/%../g, (code) => code.toLowerCase());
  const formField = String(new URLSearchParams({ "": text })).slice(1);
  return [text, json, json.replaceAll("/", "\\/"), url, lowerCaseUrl, formField];
}

const formsOf = (text: string): string[] => [...escapedForms(text), ...base64Forms(Buffer.from(text))];

/** The ways in which a host could write back the secrets that it was sent. */
export class SecretForms {
  /** Longest first. */
  needles: readonly Buffer[] = [];
  readonly #secrets = new Set<string>();
  /** Basic credentials as the host got them, each with what the program sent. */
  readonly #basic = new Map<string, { readonly sent: string; readonly secret: string }>();

  add(secret: string): void {
    if (this.#secrets.has(secret) || TOO_PLAIN.test(secret)) return;
    this.#secrets.add(secret);
    this.#update();
  }

  /** Returns false if it could not be masked, and so must not be sent. */
  addBasic(real: string, sent: string, secret: string): boolean {
    if (this.#basic.has(real)) return true;
    if (this.#basic.size >= MAX_VARIANTS) {
      // Only a variant whose secret is masked by itself can be forgotten.
      const [spare] = [...this.#basic].find(([, one]) => this.#secrets.has(one.secret)) ?? [];
      if (spare === undefined) return false;
      this.#basic.delete(spare);
    }
    this.#basic.set(real, { sent, secret });
    this.#update();
    return true;
  }

  /** Puts back the Basic credentials that the program sent. */
  withPlaceholders(text: string): string {
    return [...this.#basic].reduce((rest, [real, { sent }]) => rest.replaceAll(real, sent), text);
  }

  #update(): void {
    const secrets = [...this.#secrets].flatMap(formsOf);
    const basic = [...this.#basic.keys()].flatMap((real) => [
      ...formsOf(real),
      ...escapedForms(Buffer.from(real, "base64").toString()),
    ]);
    // The longest go first, so that none is missed because a part of it is already masked.
    const forms = [...new Set([...secrets, ...basic])].sort((a, b) => b.length - a.length);
    this.needles = forms.map((form) => Buffer.from(form));
  }
}
