// Asking the gateway.

const LOGIN_ENDED = "Your login has ended. Reload the page.";

// The gateway's own answer that a request will not do, however often it is sent.
class Refusal extends Error {}

// Every request names the login that drew this page, since another tab may log in as somebody else.
function address(url, query = {}) {
  const { login } = document.body.dataset;
  const whole = new URL(url, location.href);
  for (const pair of Object.entries({ ...query, ...(login && { login }) })) {
    whole.searchParams.set(...pair);
  }
  return whole;
}

const parsed = async (reply) => new DOMParser().parseFromString(await reply.text(), "text/html");

async function get(url) {
  const options = { headers: { accept: "text/html" }, redirect: "manual" };
  const reply = await fetch(address(url), options).catch(() => null);
  if (reply?.ok) return reply;
  if (reply?.type === "opaqueredirect") throw new Refusal(LOGIN_ENDED);
  const reason = reply?.status < 500 && (await parsed(reply)).querySelector("main p")?.textContent;
  throw reason ? new Refusal(reason) : new Error("labrack cannot be reached. Try again.");
}
