import { createHash, generateKeyPairSync } from "node:crypto";

// Made up here, so that no scanner takes this file for a leak.
function filler(length, alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789") {
  const bytes = createHash("shake256", { outputLength: length }).update(`${length}`).digest();
  return Array.from(bytes, (byte) => alphabet[byte % alphabet.length]).join("");
}

export const GITHUB_TOKEN = `ghp_${filler(36)}`;
export const VALUE = "correct-horse 9 battery";

/** Kind, what stands before the secret, the secret, and what stands after it. */
export const SECRETS = [
  ["github-token", "GH=", GITHUB_TOKEN, "\n"],
  ["github-token", '"a\\n', GITHUB_TOKEN, '"'],
  ["github-token", "\x1b[?2004h", GITHUB_TOKEN, ""],
  ["github-token", "", `github_pat_${filler(22)}_${filler(59)}`, ""],
  ["ptygate-token", "TOKEN=", `ptg_${filler(20)}-${filler(22)}`, "\n"],
  ["gitlab-token", "", `glpat-${filler(20)}`, " "],
  ["aws-key", "id ", `AKIA${filler(16, "ABCDEFGH234567")}`, ","],
  ["aws-secret", "aws_secret_access_key = ", `${filler(20)}/${filler(19)}`, "\n"],
  ["aws-secret", '"SessionToken": "', filler(700), '"'],
  ["slack-token", "", `xoxb-1234567890-1234567890-${filler(24)}`, ""],
  ["slack-webhook", "https://hooks.slack.com/services/", `T0123ABCD/B0123ABCD/${filler(24)}`, ""],
  ["openai-key", "", `sk-proj-${filler(70)}_${filler(80)}`, ""],
  ["api-key", "'", `sk-${filler(48)}`, "'"],
  ["anthropic-key", "", `sk-ant-api03-${filler(93)}AA`, ""],
  ["google-key", "?key=", `AIza${filler(35)}`, "&q=1"],
  ["google-token", "", `ya29.${filler(400)}`, ""],
  ["stripe-key", "", `sk_live_${filler(24)}`, ""],
  ["npm-token", "", `npm_${filler(36)}`, ""],
  ["npm-token", "//example.com/:_authToken=", "0f8fad5b-d9cb-469f-a165-70867728950e", "\n"],
  ["pypi-token", "", `pypi-AgEIcHlwaS5vcmc${filler(150)}`, ""],
  ["huggingface-token", "", `hf_${filler(34)}`, ""],
  ["sendgrid-key", "", `SG.${filler(22)}.${filler(43)}`, ""],
  ["vault-token", "", `hvs.${filler(90)}`, ""],
  ["azure-key", "AccountKey=", `${filler(86)}==`, ";"],
  ["jwt", "jwt=", `eyJ${filler(30)}.eyJ${filler(900)}.${filler(43)}`, ";"],
  ["authorization", "curl -H 'Authorization: Bearer ", filler(32), "'"],
  ["authorization", '{"authorization": "Basic ', "dXNlcjpodW50ZXIy", '"}'],
  ["api-key", "> x-api-key: ", filler(32), "\r\n"],
  ["password", "postgres://app:", "s3cr@t!", "@db:5432/app"],
  ["password", "redis://:", "hunter2", "@cache"],
  ["variable", "x", VALUE, "y"],
];

export const HARMLESS = [
  "commit 3f786850e387550fdab836ed7e6dc881de23001b",
  "sha256:e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855",
  "0f8fad5b-d9cb-469f-a165-70867728950e",
  `"integrity": "sha512-${filler(40)}AKIA${filler(16, "ABCD")}${filler(26)}=="`,
  "npm_config_registry npm_package_devDependencies_typescript hf_hub_download",
  "task-queue-worker-7d9f8b6c5d-x2x9z-0123456789abcdef sk-learn-is-a-library-for-machine-learning",
  "sk-ssh-ed25519@openssh.com sk-ecdsa-sha2-nistp256-cert-v01@openssh.com",
  `ghp_${"x".repeat(36)} sk-ant-api03-${"X".repeat(40)} sk-proj-your-own-api-key-goes-right-here`,
  'curl -H "Authorization: Bearer $TOKEN" -H "Authorization: Bearer <token>"',
  "Authorization: Bearer YOUR_ACCESS_TOKEN, Authorization: `Bearer ${token}`, Authorization: Basic authentication.",
  '"x-api-key": process.env.SERVICE_API_KEY, "X-Api-Key": settings.serviceApiKey',
  "https://user:${PASSWORD}@host https://user:$TOKEN@host https://user:password@host https://user:***@host",
  "http://localhost:3000/@vite/client ssh://git@example.com:22/a http://example.com:80?to=a@example.com",
  'if (pem.startsWith("-----BEGIN RSA PRIVATE KEY-----")) return parse(pem, "-----END RSA PRIVATE KEY-----");',
  "-----BEGIN PRIVATE KEY-----\n...\n-----END PRIVATE KEY-----\n",
  `-----BEGIN CERTIFICATE-----\n${filler(64)}\n-----END CERTIFICATE-----\n`,
  "\x1b[31mred\x1b[0m, 日本語 and 🙂",
];

const block = (label, ...lines) => [`-----BEGIN ${label}-----`, ...lines, `-----END ${label}-----`].join("\n");
const pem = (type, options) => generateKeyPairSync(type, options).privateKey.export({ type: "pkcs8", format: "pem" });

export const KEYS = {
  rsa: pem("rsa", { modulusLength: 2048 }).trim(),
  ed25519: pem("ed25519").trim(),
  openssh: block("OPENSSH PRIVATE KEY", filler(70), filler(70), "AQI="),
  pgp: block("PGP PRIVATE KEY BLOCK", "Version: 2", "", filler(64), filler(64), filler(9), "=AbCd"),
  encrypted: block(
    "RSA PRIVATE KEY",
    "Proc-Type: 4,ENCRYPTED",
    `DEK-Info: AES-128-CBC,${filler(32, "0A")}`,
    "",
    filler(64),
  ),
};
