// Bringing a part of the page up to date. What is unchanged stays, with its focus and selection.

// The browser or `page.js` sets these.
const LOCAL_ATTRIBUTES = ["open", "tabindex", "data-held"];

// A button under the keyboard's focus must never become that of another row.
function keyOf(node) {
  const own = ["id", "action", "href", "class"].map((name) => node.getAttribute(name));
  return JSON.stringify([node.nodeName, node.cells?.[0]?.textContent, ...own]);
}

function update(shown, fresh) {
  if (shown.isEqualNode(fresh)) return;
  if (shown instanceof CharacterData) {
    shown.data = fresh.data;
    return;
  }
  if (shown.matches(".log") && holdLog(shown, fresh)) return;
  if (shown.matches(".badge") && shown.dataset.state !== "unknown") {
    const subject = shown.closest("tr")?.cells[0] ?? shown.parentNode.firstChild;
    announce(`${subject.textContent} ${fresh.textContent}`);
  }
  for (const name of new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (LOCAL_ATTRIBUTES.includes(name)) continue;
    if (fresh.hasAttribute(name)) shown.setAttribute(name, fresh.getAttribute(name));
    else shown.removeAttribute(name);
  }
  updateChildren(shown, [...fresh.childNodes]);
}

// An element that is moved loses its scroll position, so only a change of order moves one.
function updateChildren(shown, children) {
  const unmatched = new Map();
  for (const child of shown.children) {
    unmatched.set(keyOf(child), [...(unmatched.get(keyOf(child)) ?? []), child]);
  }
  const matches = children.map((fresh) => fresh instanceof Element && unmatched.get(keyOf(fresh))?.shift());
  for (const child of [...unmatched.values()].flat()) child.remove();
  const isText = (node) => node instanceof CharacterData;
  let next = shown.firstChild;
  const dropText = () => {
    for (let text; isText((text = next)); text.remove()) next = text.nextSibling;
  };
  for (const [index, fresh] of children.entries()) {
    if (matches[index]) dropText();
    const child = matches[index] || (isText(fresh) && isText(next) ? next : fresh);
    if (child === next) next = next.nextSibling;
    else shown.insertBefore(child, next);
    update(child, fresh);
  }
  dropText();
}

function keepingFocus(change) {
  const path = [];
  for (let node = document.activeElement; node; node = node.parentElement) path.push(node);
  change();
  // If the focused element is gone, the keyboard goes on from the nearest place that is left.
  const nearest = path.find((node) => node.isConnected);
  if (!nearest || nearest === document.activeElement) return;
  if (nearest !== path[0]) nearest.tabIndex = -1;
  nearest.focus({ preventScroll: true });
}

// The gateway sends only a log's end, so the lines that are being read may not be in the next one.
// A log that is scrolled up therefore keeps its text, and `newerLog` waits.
let newerLog;

function holdLog(log, fresh) {
  const { isCollapsed, focusNode } = getSelection();
  // The style sheet has it scroll from its end, which is 0.
  const isHeld = log.scrollTop < -2 || (!isCollapsed && log.contains(focusNode));
  newerLog = isHeld && log.textContent !== fresh.textContent ? fresh : null;
  log.parentNode.toggleAttribute("data-held", Boolean(newerLog));
  if (!isHeld) log.scrollTop = 0; // Or a scroll that is still ending would move the new text.
  return isHeld;
}

function followLog() {
  if (newerLog) update(document.querySelector(".log"), newerLog);
}

addEventListener("scroll", followLog, { capture: true });
document.addEventListener("selectionchange", followLog);
addEventListener("click", ({ target }) => {
  if (!target.matches(".follow")) return;
  const log = document.querySelector(".log");
  getSelection().removeAllRanges();
  log.scrollTop = 0;
  log.focus();
});
