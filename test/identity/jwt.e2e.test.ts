import { generateKeyPair, UnsecuredJWT } from "jose";
import { expect, test } from "vitest";
import { httpGate, httpRequest, MODERN, SOON } from "../support/daemon/http-gate.js";
import { SDKS, SOURCES } from "../support/daemon/site.js";
import { AUDIENCE, identityProvider } from "../support/peers/identity-provider.js";

const inSeconds = (seconds) => Math.floor(Date.now() / 1000) + seconds;

async function gateWithProvider(more = "", options = {}) {
  const provider = await identityProvider();
  const gate = await httpGate({ policy: `${provider.settings}workspace = "~/project"\n${more}`, ...options });
  return { gate, ...provider };
}

test.concurrent("a JWT of the provider is an agent, and no other is", async () => {
  const { gate, sign, issuer, publicKey, state } = await gateWithProvider();
  for (const sdk of SDKS)
    expect((await (await gate.agent(await sign(), { sdk })).run("pwd")).output).toBe(gate.workspace);
  expect((await (await gate.agent(await sign({ sub: "u2" }))).call("terminal_list")).terminals).toEqual([]);
  expect(gate.access("signed_in").map(({ subject }) => subject)).toEqual(["jwt/u1", "jwt/u2"]);

  const { privateKey: key } = await generateKeyPair("ES256");
  const refused = {
    "another audience": await sign({ aud: "other" }),
    "no audience": await sign({ aud: undefined }),
    "another issuer": await sign({ iss: `${issuer}/` }),
    expired: await sign({ exp: inSeconds(-2) }),
    "no expiry": await sign({ exp: undefined }),
    "not yet valid": await sign({ nbf: inSeconds(300) }),
    "no subject": await sign({ sub: undefined }),
    "a subject with a line break": await sign({ sub: "a\nb" }),
    "another key": await sign({}, { key }),
    "an unknown key": await sign({}, { key, header: { kid: "two" } }),
    "the public key as a secret": await sign({}, { key: Buffer.from(publicKey), header: { alg: "HS256" } }),
    unsigned: new UnsecuredJWT({ iss: issuer, aud: AUDIENCE, sub: "u1", exp: inSeconds(60) }).encode(),
  };
  for (const [name, token] of Object.entries(refused)) expect(await gate.statusFor(token), name).toBe(401);
  expect(await gate.statusFor(await sign({ aud: ["other", AUDIENCE], nbf: inSeconds(5) }))).toBe(200);
  expect(state.fetches).toBe(1);
  // How every header and every payload here begins. A record's MAC has the bare "eyJ" by chance now and then.
  const starts = /eyJhbGci|eyJpc3Mi/;
  for (const token of Object.values(refused)) for (const part of token.split(".", 2)) expect(part).toMatch(starts);
  expect(JSON.stringify([gate.records(), gate.log.all()])).not.toMatch(starts);
  const metadata = JSON.parse((await httpRequest(gate.at("/.well-known/oauth-protected-resource"))).body);
  expect(metadata).toMatchObject({ resource: gate.url, authorization_servers: [issuer] });
});

test.concurrent("claims give the roles and the person", async () => {
  const { gate, sign } = await gateWithProvider('jwt_roles_claim = "realm.roles"\njwt_user_claim = "user"\n');
  const cases = [
    [{ realm: { roles: ["other", "agent"] } }, [200, 403]],
    [{ "realm.roles": "openid ptygate:auditor" }, [403, 200]],
    [{ realm: { roles: ["agents"] } }, [403, 403]],
    [{}, [403, 403]],
    [{ realm: { roles: ["agent"] }, user: undefined }, [401, 401]],
  ];
  for (const [claims, statuses] of cases) {
    const token = await sign({ user: "ada", ...claims });
    const got = [await gate.statusFor(token), (await httpRequest(gate.at("/metrics"), { token })).status];
    expect(got, JSON.stringify(claims)).toEqual(statuses);
  }
  expect(gate.access("signed_in")).toMatchObject([{ by: "ada", subject: "jwt/u1" }]);
});

test.concurrent.for(["1.x", MODERN])(
  "expiry cuts off a call of %s, and a renewed JWT finds the terminal",
  async (sdk, { expect }) => {
    const { gate, sign } = await gateWithProvider("", { files: SOURCES });
    const renewed = await gate.agent(await sign(), { sdk });
    await renewed.run("kept=1");
    const held = await renewed.run("rm -rf src");
    const expiring = await gate.agent(await sign({ exp: inSeconds(3) }), { sdk });
    // An older client does not notice a broken stream, and misses the progress instead.
    const patience = { timeout: 3000, resetTimeoutOnProgress: true, onprogress: () => {} };
    await expect(expiring.confirm(held, {}, patience)).rejects.toThrow();
    await gate.operate("answer", { id: held.approval_id, decision: "approve" });
    expect([(await renewed.run("echo $kept")).output, gate.has("src")]).toEqual(["1", true]);
  },
);

test.concurrent("while the key set cannot be read no JWT is accepted, and the provider is not flooded", async ({
  expect,
}) => {
  const { gate, sign, state } = await gateWithProvider();
  const [jwt, token] = [await sign(), await gate.token("ci")];
  state.isDown = true;
  const startedAt = Date.now();
  for (let count = 0; count < 30; count++) expect(await gate.statusFor(jwt)).toBe(503);
  expect(state.fetches).toBeLessThanOrEqual(1 + (Date.now() - startedAt) / 2000);
  expect(await gate.statusFor(token)).toBe(200);
  state.isDown = false;
  await expect.poll(() => gate.statusFor(jwt), SOON).toBe(200);
});
