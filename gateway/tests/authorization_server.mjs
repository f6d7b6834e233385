// oidc-provider under a path, as an upstream's authorization server. Its login page is a test
// double, which believes the header x-account. Prints its issuer; /control is for the test.
import { generateKeyPairSync } from "node:crypto";
import { createServer } from "node:http";
import { createRequire } from "node:module";
import { pathToFileURL } from "node:url";

const installed = createRequire(`${process.argv[2]}/`).resolve("oidc-provider");
const { default: Provider } = await import(pathToFileURL(installed));

const MOUNT = "/realms/x";
const server = createServer();
await new Promise((listening) => server.listen(0, "127.0.0.1", listening));
const issuer = `http://127.0.0.1:${server.address().port}${MOUNT}`;
const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });

const provider = new Provider(issuer, {
  jwks: { keys: [privateKey.export({ format: "jwk" })] },
  cookies: { keys: ["for tests"] },
  scopes: ["openid", "offline_access", "read", "write"],
  findAccount: (_, accountId) => ({ accountId, claims: () => ({ sub: accountId }) }),
  interactions: { url: (_, interaction) => `/interaction/${interaction.uid}` },
  issueRefreshToken: () => true,
  rotateRefreshToken: true,
  features: {
    devInteractions: { enabled: false },
    registration: { enabled: true },
    revocation: { enabled: true },
    resourceIndicators: {
      enabled: true,
      getResourceServerInfo: (_, audience) => ({
        audience,
        scope: "read write",
        accessTokenFormat: "jwt",
      }),
    },
  },
});

const counts = { refreshes: 0, revocations: 0 };
const grants = [];
let revocation = "works";
provider.use(async (context, next) => {
  if (context.path.endsWith("/revocation") && revocation === "fails") return (context.status = 503);
  while (context.path.endsWith("/revocation") && revocation === "hangs") {
    await new Promise((resume) => setTimeout(resume, 20));
  }
  await next();
  counts.refreshes += context.oidc?.params?.grant_type === "refresh_token";
  counts.revocations += context.oidc?.route === "revocation";
});
const serve = provider.callback();

async function logIn(request, response) {
  const { params } = await provider.interactionDetails(request, response);
  const accountId = request.headers["x-account"];
  if (!accountId) return provider.interactionFinished(request, response, { error: "access_denied" });
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  grant.addResourceScope(params.resource, params.scope);
  const result = { login: { accountId }, consent: { grantId: await grant.save() } };
  grants.push(grant);
  return provider.interactionFinished(request, response, result);
}

server.on("request", async (request, response) => {
  if (request.url.startsWith("/interaction/")) return logIn(request, response);
  if (request.url.startsWith("/control/revocation/")) {
    revocation = request.url.split("/").pop();
    return response.end();
  }
  if (request.url === "/control") {
    if (request.method === "DELETE") await Promise.all(grants.map((grant) => grant.destroy()));
    return response.end(JSON.stringify(counts));
  }
  if (!request.url.startsWith(`${MOUNT}/`)) return response.writeHead(404).end();
  request.originalUrl = request.url;
  request.url = request.url.slice(MOUNT.length);
  return serve(request, response);
});
process.stdin.on("end", () => process.exit()).resume();
console.log(`issuer ${issuer}`);
