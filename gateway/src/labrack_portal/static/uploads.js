// Uploads.

function inUnits(bytes) {
  const power = Math.min(Math.floor(Math.log10(bytes || 1) / 3), 4);
  return `${+(bytes / 1000 ** power).toFixed(1)} ${["B", "KB", "MB", "GB", "TB"][power]}`;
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
      const error = request.response?.error;
      const tag = request.getResponseHeader("ETag")?.match(/"(.*)"/)?.[1];
      if (request.status === 200) resolve({ ...request.response, tag });
      else if (request.status === 401) reject(new Error(LOGIN_ENDED));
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
  #unfinished = [];
  // By address: the row of the last file that this page stored there, and that file's tag.
  #stored = new Map();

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
    addEventListener("beforeunload", (event) => this.#unfinished.length && event.preventDefault());
    addEventListener("refreshed", () => this.markIfGone());
  }

  async take(files) {
    if (!this.settings.folder && files.length > 1) {
      return this.row(`${files.length} files`).end("failed", "This link takes one file.");
    }
    for (const { path, file } of await this.withoutUnwanted(files)) {
      const row = this.row(path);
      this.#unfinished.push(path);
      this.#queue = this.#queue.then(async () => {
        await this.send(path, file, row);
        this.#unfinished.shift();
        if (!this.#unfinished.length) await refreshOrSayWhy();
      });
    }
  }

  async withoutUnwanted(files) {
    if (!this.settings.names) return files;
    const top = ({ path }) => path.split("/")[0];
    const taken = new Set(this.#unfinished.map((path) => top({ path })));
    try {
      for (const name of await (await get(this.settings.names)).json()) taken.add(name);
    } catch (error) {
      this.row("Nothing was uploaded").end("failed", error.message);
      return [];
    }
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
      const query = folder ? {} : await this.consent(path);
      if (!query) return row.end("absent", "Not uploaded");
      const earlier = this.#stored.get(url);
      const onProgress = (sent) => row.advance(sent, file.size);
      const { tag, undo } = await put(address(url, query), session, file, onProgress);
      earlier?.row.end("absent", `Replaced by ${folder ? "a later upload" : path}`);
      this.#stored.set(url, { row, tag });
      const loss = undo?.includes("cannot be undone") ? `. ${undo}` : "";
      row.end("stored", `Uploaded, ${inUnits(file.size)}${loss}`);
    } catch (error) {
      row.end("failed", error.message);
    }
  }

  // For a link: the query that lets an upload replace only what its user was asked about.
  async consent(name) {
    const { tag, taken } = (await refresh()).dataset;
    const agreed = !taken || confirm(`Already here: ${taken}. Replace it with ${name}?`);
    return agreed && { replaces: tag };
  }

  markIfGone() {
    const { tag } = document.getElementById("live").dataset;
    for (const [url, stored] of tag ? this.#stored : []) {
      if (stored.tag === tag) continue;
      stored.row.end("absent", "Changed or deleted since");
      this.#stored.delete(url);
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

for (const box of document.querySelectorAll(".drop")) new DropBox(box);
