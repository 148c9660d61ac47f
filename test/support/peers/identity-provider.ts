import { once } from "node:events";
import { createServer } from "node:http";
import { exportJWK, generateKeyPair, SignJWT } from "jose";
import { onCleanup } from "../cleanup.js";

export const AUDIENCE = "ptygate-test";

/** A key-set server on loopback, and the JWTs that its key signs. */
export async function identityProvider() {
  const { publicKey, privateKey } = await generateKeyPair("ES256");
  const keys = [{ ...(await exportJWK(publicKey)), kid: "one", alg: "ES256" }];
  const state = { fetches: 0, isDown: false };
  const server = createServer((_request, response) => {
    state.fetches++;
    response.writeHead(state.isDown ? 500 : 200, { "Content-Type": "application/json" }).end(JSON.stringify({ keys }));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onCleanup(() => server.close().closeAllConnections());
  const issuer = `http://127.0.0.1:${server.address().port}`;
  return {
    issuer,
    state,
    publicKey: JSON.stringify(keys[0]),
    /** Lines for the table `[http]`. */
    settings: `jwt_issuer = "${issuer}"\njwt_audience = "${AUDIENCE}"\njwt_keys_url = "${issuer}/keys"\n`,
    sign: (claims = {}, { header, key = privateKey } = {}) =>
      new SignJWT({ iss: issuer, aud: AUDIENCE, sub: "u1", exp: Math.floor(Date.now() / 1000) + 600, ...claims })
        .setProtectedHeader({ alg: "ES256", kid: "one", ...header })
        .sign(key),
  };
}
