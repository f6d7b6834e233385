// Uploads, live updates, local times and confirmations. What a user or a file supplies is only ever set as text.

const POLL_MILLISECONDS = 2000;

function showLocalTimes(root) {
  const format = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
  for (const time of root.querySelectorAll("time")) {
    time.title = time.dateTime;
    time.textContent = format.format(new Date(time.dateTime));
  }
}

// Replace the part of the page that changes with what the gateway renders now.
async function refresh() {
  const reply = await fetch(location.href).catch(() => null);
  if (!reply?.ok) return;
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  const fresh = page.getElementById("live");
  const scrolled = document.querySelector(".log")?.scrollTop;
  showLocalTimes(fresh);
  const shown = document.getElementById("live");
  if (fresh.isEqualNode(shown)) return;
  shown.replaceWith(fresh);
  document.querySelector(".log")?.scrollTo(0, scrolled);
}

async function followChanges() {
  while (document.querySelector("[data-changing]")) {
    await new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS));
    if (!document.hidden && getSelection().isCollapsed) await refresh();
  }
}

function inUnits(bytes) {
  const power = Math.min(Math.floor(Math.log10(bytes || 1) / 3), 4);
  return `${+(bytes / 1000 ** power).toFixed(1)} ${["B", "KB", "MB", "GB", "TB"][power]}`;
}

// Not `fetch`, which cannot tell how much has been sent.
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
      const error = request.response?.error;
      if (request.status === 200) resolve();
      else if (request.status === 401) reject(new Error("Your login has ended. Reload the page."));
      else if (error) reject(new Error(`${error.message} ${error.next_step}`));
      else if (request.status) reject(new Error(`A proxy refused it with status ${request.status}.`));
      else reject(new Error("The connection broke, or the file cannot be read. Try again."));
    };
    request.send(file);
  });
}

// A dropped file, or every file below a dropped folder.
async function filesOf(entry) {
  const promised = (object, method) => new Promise((...ends) => object[method](...ends));
  if (entry.isFile) return [{ path: entry.fullPath.slice(1), file: await promised(entry, "file") }];
  const found = [];
  const reader = entry.createReader();
  for (let batch; (batch = await promised(reader, "readEntries")).length; ) {
    for (const child of batch) found.push(await filesOf(child));
  }
  return found.flat();
}

// With `data-folder` it takes any files into a session; without, one file for this page's link.
class DropBox {
  #queue = Promise.resolve();
  #unfinished = 0;

  constructor(box) {
    this.settings = box.dataset;
    this.list = document.querySelector(".uploads");
    const named = (file) => ({ path: file.name, file });
    const input = box.querySelector("input");
    input.addEventListener("change", () => {
      this.take([...input.files].map(named));
      input.value = "";
    });
    // The whole window takes a drop, since a near miss would leave the page for the file.
    addEventListener("dragover", (event) => {
      event.preventDefault();
      box.classList.add("over");
    });
    addEventListener("dragleave", () => box.classList.remove("over"));
    addEventListener("drop", (event) => {
      event.preventDefault();
      box.classList.remove("over");
      const items = [...event.dataTransfer.items].filter((item) => item.kind === "file");
      const found = items.map((item) => {
        const entry = item.webkitGetAsEntry();
        return entry ? filesOf(entry) : named(item.getAsFile());
      });
      Promise.all(found).then(
        (files) => this.take(files.flat()),
        (error) => this.row("Nothing was uploaded").end("failed", error.message),
      );
    });
    addEventListener("beforeunload", (event) => this.#unfinished && event.preventDefault());
  }

  async take(files) {
    if (!this.settings.folder && files.length > 1) {
      return this.row(`${files.length} files`).end("failed", "This link takes one file.");
    }
    for (const { path, file } of await this.withoutUnwanted(files)) {
      const row = this.row(path);
      this.#unfinished += 1;
      this.#queue = this.#queue.then(async () => {
        await this.send(path, file, row);
        this.#unfinished -= 1;
        if (this.settings.folder && !this.#unfinished) await refresh();
      });
    }
  }

  async withoutUnwanted(files) {
    if (!this.settings.names) return files;
    const reply = await fetch(this.settings.names).catch(() => null);
    if (!reply?.ok) {
      this.row("Nothing was uploaded").end("failed", "This folder cannot be read. Reload the page.");
      return [];
    }
    const taken = new Set(await reply.json());
    const top = ({ path }) => path.split("/")[0];
    const again = [...new Set(files.map(top))].filter((name) => taken.has(name));
    const names = again.slice(0, 10).join(", ") + (again.length > 10 ? ", and more" : "");
    if (!again.length || confirm(`Already here: ${names}. Replace files of the same name?`)) {
      return files;
    }
    return files.filter((file) => !taken.has(top(file)));
  }

  async send(path, file, row) {
    const { folder, session, limit } = this.settings;
    if (file.size > Number(limit)) {
      return row.end("failed", `An upload is at most ${inUnits(Number(limit))}.`);
    }
    const url = folder ? folder + path.split("/").map(encodeURIComponent).join("/") : location.href;
    try {
      await put(url, session, file, (sent) => row.advance(sent, file.size));
      row.end("stored", `Uploaded, ${inUnits(file.size)}`);
    } catch (error) {
      row.end("failed", error.message);
    }
  }

  row(name) {
    const tags = ["li", "b", "progress", "span"];
    const [item, title, bar, note] = tags.map((tag) => document.createElement(tag));
    title.textContent = name;
    bar.value = 0;
    note.textContent = "Waiting";
    item.append(title, bar, note);
    this.list.append(item);
    return {
      advance(sent, size) {
        bar.value = sent / (size || 1);
        note.textContent = `${inUnits(sent)} of ${inUnits(size)}`;
      },
      end(state, text) {
        item.className = state;
        note.textContent = text;
        if (state === "failed") item.parentNode.prepend(item);
      },
    };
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

for (const box of document.querySelectorAll(".drop")) new DropBox(box);
showLocalTimes(document);
followChanges();
