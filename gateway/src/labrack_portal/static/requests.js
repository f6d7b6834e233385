// Asking the gateway.

const PATIENCE_MILLISECONDS = 10_000;
const LOGIN_ENDED = "Your login has ended.";

// The gateway's own answer that a request will not do. Any other error may pass by itself.
class Refusal extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

// Every request names the login that drew this page, since another tab may log in as somebody else.
function address(url, query = {}) {
  const { login } = document.body.dataset;
  const whole = new URL(url, location.href);
  for (const pair of Object.entries({ ...query, ...(login && { login }) })) {
    whole.searchParams.set(...pair);
  }
  return whole;
}

// `error` is from the gateway's reply. A proxy's reply has none.
function failure(status, error) {
  if (!error?.message) return new Error("labrack is not answering.");
  if (status >= 500 || status === 429) return new Error(error.message);
  return new Refusal(status === 401 ? LOGIN_ENDED : error.message, status);
}

// Gives what `read` makes of the reply. The time limit is for a gateway that is frozen.
async function get(url, read = (reply) => reply.json()) {
  const options = { redirect: "manual", signal: AbortSignal.timeout(PATIENCE_MILLISECONDS) };
  const reply = await fetch(url, options).catch(() => null);
  if (reply?.type === "opaqueredirect") throw new Refusal("This page is out of date. Reload it.");
  const body = await (reply?.ok ? read(reply) : reply?.json())?.catch(() => null);
  if (reply?.ok && body) return body;
  throw failure(reply?.status, body?.error);
}

// Not `fetch`, which cannot tell how much has been sent. Gives the reply, with the stored file's tag.
function put(url, session, file, onProgress) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open("PUT", url);
    request.responseType = "json";
    request.setRequestHeader("Content-Type", "application/octet-stream");
    if (session) {
      // A header is bytes, and the gateway reads these as UTF-8.
      const bytes = new TextEncoder().encode(session);
      request.setRequestHeader("X-Session-Id", String.fromCharCode(...bytes));
    }
    request.upload.onprogress = (event) => onProgress(event.loaded);
    request.onloadend = () => {
      const { status, response } = request;
      const tag = request.getResponseHeader("ETag")?.match(/"(.*)"/)?.[1];
      if (status === 200 && response) resolve({ ...response, tag });
      else if (response?.error) reject(failure(status, response.error));
      else if (status) reject(new Error(`A proxy answered with status ${status}.`));
      else reject(new Error("The connection broke, or the file cannot be read."));
    };
    request.send(file);
  });
}
