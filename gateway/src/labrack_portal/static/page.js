// What every page has: local times, tables for a phone, scrolling by keyboard, confirmations and Copy.
// The scripts are joined into one module. What a user or a file supplies is only ever set as text.

function element(tag, textContent = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent }, className && { className });
}

function prepare(root) {
  const format = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
  for (const time of root.querySelectorAll("time")) {
    time.title = time.dateTime;
    time.textContent = format.format(new Date(time.dateTime));
  }
  // A narrow screen has no room for columns, so each cell is shown with its column's heading.
  for (const cell of root.querySelectorAll("table:not(.data) td:not(:first-child, :has(.actions))")) {
    const heading = cell.closest("table").tHead?.rows[0].cells[cell.cellIndex];
    if (heading?.textContent) cell.dataset.label = heading.textContent;
  }
  for (const heading of root.querySelectorAll("table:not(.data) th:empty")) {
    heading.append(element("span", "Actions", "unseen"));
  }
}

// Not every browser lets the keyboard reach a box that scrolls.
function markScrollingBoxes() {
  for (const box of document.querySelectorAll("main :is(.card, pre, ul, .log)")) {
    const overflows = box.scrollWidth > box.clientWidth || box.scrollHeight > box.clientHeight;
    if (overflows && getComputedStyle(box).overflowY === "auto") box.tabIndex = 0;
  }
}

addEventListener("submit", (event) => {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

// Browsers offer the clipboard only over HTTPS and on this computer.
for (const button of navigator.clipboard ? document.querySelectorAll("[data-copy]") : []) {
  button.hidden = false;
  button.addEventListener("click", async () => {
    await navigator.clipboard.writeText(button.previousElementSibling.textContent);
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = "Copy"), 1500);
  });
}

prepare(document);
new ResizeObserver(markScrollingBoxes).observe(document.querySelector("main"));
addEventListener("refreshed", markScrollingBoxes);
