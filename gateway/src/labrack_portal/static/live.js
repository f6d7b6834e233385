// Live updates.

const POLL_MILLISECONDS = 2000;

let refreshes = 0;

// Replace the part of the page that changes with what the gateway renders now, and return that.
async function refresh() {
  const number = ++refreshes;
  const fresh = (await parsed(await get(location.href))).getElementById("live");
  if (number === refreshes) show(fresh); // Replies may overtake each other.
  return fresh;
}

function show(fresh) {
  const scrolled = document.querySelector(".log")?.scrollTop;
  prepare(fresh);
  const shown = document.getElementById("live");
  if (fresh.isEqualNode(shown)) return;
  shown.replaceWith(fresh);
  document.querySelector(".log")?.scrollTo(0, scrolled);
  dispatchEvent(new Event("refreshed"));
}

// An outage may pass. After a refusal, what the page shows may be untrue, so the reason replaces it.
async function refreshOrSayWhy() {
  try {
    await refresh();
  } catch (error) {
    if (!(error instanceof Refusal)) return;
    const notice = document.createElement("p");
    Object.assign(notice, { id: "live", className: "notice bad", role: "alert" });
    notice.textContent = error.message;
    document.getElementById("live").replaceWith(notice);
  }
}

async function followChanges() {
  while (document.querySelector("[data-changing]")) {
    await new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS));
    if (!document.hidden && getSelection().isCollapsed) await refreshOrSayWhy();
  }
}

followChanges();
