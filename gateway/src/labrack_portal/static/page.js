// What every page has: local times, tables for a phone, scrolling by keyboard, confirmations and Copy.
// The scripts are joined into one module. What a user or a file supplies is only ever set as text.

function element(tag, textContent = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent }, className && { className });
}

// For screen readers. Each sentence is added, since several may come at once.
function announce(text) {
  const sentence = document.getElementById("announcements").appendChild(element("p", text));
  setTimeout(() => sentence.remove(), 10_000);
}

function prepare(root) {
  // Browsers offer the clipboard only over HTTPS and on this computer.
  for (const button of root.querySelectorAll("[data-copy]")) button.hidden = !navigator.clipboard;
  const format = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
  for (const time of root.querySelectorAll("time")) {
    time.title = time.dateTime;
    time.textContent = format.format(new Date(time.dateTime));
  }
  // A narrow screen has no room for columns, so each cell is shown with its column's heading.
  for (const cell of root.querySelectorAll("table:not(.data) td:not(:first-child, [data-label], :has(.actions))")) {
    const heading = cell.closest("table").tHead?.rows[0].cells[cell.cellIndex];
    if (heading?.textContent && cell.textContent.trim()) cell.dataset.label = heading.textContent;
  }
  for (const heading of root.querySelectorAll("table:not(.data) th:empty")) {
    heading.append(element("span", "Actions", "unseen"));
  }
}

// Not every browser lets the keyboard reach a box that scrolls.
function markScrollingBoxes() {
  for (const box of document.querySelectorAll("main :is(.card, pre, ul, div)")) {
    const overflows = box.scrollWidth > box.clientWidth || box.scrollHeight > box.clientHeight;
    if (overflows && getComputedStyle(box).overflowY === "auto") box.tabIndex = 0;
  }
}

addEventListener("submit", (event) => {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

addEventListener("click", async ({ target: button }) => {
  if (!button.matches("[data-copy]")) return;
  await navigator.clipboard.writeText(button.previousElementSibling.textContent);
  announce((button.textContent = "Copied"));
  setTimeout(() => (button.textContent = "Copy"), 1500);
});

prepare(document);
new ResizeObserver(markScrollingBoxes).observe(document.querySelector("main"));
addEventListener("refreshed", markScrollingBoxes);

// An outcome is shown once, and a reload is for the login that the browser has then.
const shownAt = new URL(location.href);
if (["done", "login"].some((name) => shownAt.searchParams.has(name))) {
  for (const name of ["done", "login"]) shownAt.searchParams.delete(name);
  history.replaceState(null, "", shownAt);
}
