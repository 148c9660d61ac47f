const CERTIFICATE = /-----BEGIN ((?:TRUSTED )?CERTIFICATE)-----[A-Za-z0-9+/=\s]+-----END \1-----/g;

/** Each certificate with a final newline. A CA file can also contain a private key, which must not be copied. */
export const certificatesIn = (text: string): string[] =>
  Array.from(text.matchAll(CERTIFICATE), ([block]) => `${block.replaceAll("\r", "")}\n`);

export const pemOf = (der: Buffer): string =>
  `-----BEGIN CERTIFICATE-----\n${der.toString("base64").replace(/.{1,64}/g, "$&\n")}-----END CERTIFICATE-----\n`;

export const derOf = (pem: string): Buffer => Buffer.from(pem.replace(/-----[A-Z ]+-----/g, ""), "base64");
