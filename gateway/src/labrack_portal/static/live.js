// Keeping in touch with the gateway, and saying so when that fails.
// `#live` and each `[data-live]` are drawn again while `#live` has `data-changing`, whose value
// may be "seldom". Any other page only asks whether its login still holds.

const POLL_MILLISECONDS = { "": 2000, seldom: 5000, never: 10_000 };
// States that only the gateway can know to be still true.
const PASSING_STATES = ["queued", "running", "stopping", "pending", "ready", "open", "connected"];

const liveParts = () => document.querySelectorAll("#live, [data-live]");
const pace = () => document.getElementById("live")?.dataset.changing ?? "never";
let refreshes = 0;
let lastContact = new Date();
// Whether a reload would lose something: what was typed, or the outcome of uploads.
let hasInput = false;

async function pageIn(reply) {
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  return page.getElementById("live") && page; // Or it is a proxy's.
}

// Shows what the gateway renders now, and gives the data of its `#live`.
async function refresh() {
  const number = ++refreshes;
  const page = await get(address(location.href, { live: true }), pageIn);
  const data = { ...page.getElementById("live").dataset };
  if (number !== refreshes) return data; // Replies may overtake each other.
  prepare(page);
  keepingFocus(() => {
    for (const part of liveParts()) update(part, page.getElementById(part.id) ?? part);
  });
  dispatchEvent(new Event("refreshed"));
  return data;
}

async function check(ask = refresh) {
  try {
    await ask();
    lastContact = new Date();
    showContact();
  } catch (error) {
    showLoss(error);
    if (error.status === 403) await reloadForSameUser();
  }
}

function showContact() {
  const notice = document.getElementById("contact");
  if (notice.textContent) announce("The page is up to date again.");
  notice.replaceChildren();
  delete document.body.dataset.lost;
  for (const badge of document.querySelectorAll(".badge[data-was]")) {
    [badge.dataset.state, badge.textContent] = [badge.dataset.was, badge.dataset.was];
    delete badge.dataset.was;
  }
}

function showLoss(error) {
  const isLoggedOut = error.status === 401;
  const isRefused = error instanceof Refusal && !isLoggedOut;
  const time = lastContact.toLocaleTimeString(undefined, { timeStyle: "short" });
  const since = `This page has not been updated since ${time}.`;
  const text = isRefused ? error.message : `${error.message} ${since}`;
  const notice = element("p", "", "notice with-action bad");
  notice.append(element("span", error instanceof Refusal ? text : `${text} It keeps trying.`));
  if (error instanceof Refusal) {
    const link = element("a", isLoggedOut ? "Log in again" : "Reload", "button");
    notice.append(Object.assign(link, { href: location.href.split("#")[0] }));
  }
  const shown = document.getElementById("contact");
  if (shown.textContent !== notice.textContent) shown.replaceChildren(notice);
  document.body.dataset.lost = isRefused ? "refused" : "unknown";
  for (const badge of document.querySelectorAll(".badge")) {
    if (!PASSING_STATES.includes(badge.dataset.state)) continue;
    badge.dataset.was = badge.dataset.state;
    badge.dataset.state = badge.textContent = "unknown";
  }
}

// After the user has logged in again in another tab.
async function reloadForSameUser() {
  const { status, user, login } = document.body.dataset;
  const now = status && !hasInput && (await get(`${status}?live=true`).catch(() => null));
  if (now && now.user === user && now.login !== login) location.reload();
}

async function keepInTouch() {
  for (let took = 0; ; ) {
    await new Promise((wake) => {
      // A page that is slow to draw is asked for less often, and one that comes into view at once.
      setTimeout(wake, document.body.dataset.lost ? POLL_MILLISECONDS[""] : POLL_MILLISECONDS[pace()] + 4 * took);
      document.onvisibilitychange = wake;
    });
    if (document.hidden) continue;
    const start = Date.now();
    await check(pace() === "never" ? () => get(address(document.body.dataset.status, { live: true })) : refresh);
    took = Date.now() - start;
  }
}

addEventListener("input", () => (hasInput = true));
if (document.getElementById("contact")) keepInTouch();
