// Taking files from the user, asking before any replaces another, and sending them one by one.

const NAMES_IN_QUESTION = 10;
const LEFT_OUT = "Left out. The file that was here is kept.";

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
  #admitted = Promise.resolve();
  #sent = Promise.resolve();
  #unfinished = [];
  // By address: the row of the last file that this page stored there, and that file's tag.
  #stored = new Map();

  constructor(box) {
    this.settings = box.dataset;
    this.report = new UploadReport(document.querySelector(".uploads"));
    const named = (file) => ({ path: file.webkitRelativePath || file.name, file });
    box.addEventListener("change", ({ target: input }) => {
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
      if (items.length) this.take(Promise.all(found).then((files) => files.flat()));
    });
    addEventListener("beforeunload", (event) => this.report.isBusy && event.preventDefault());
    addEventListener("refreshed", () => this.markIfGone());
  }

  // One drop after the other, so that each knows of the files before it.
  take(files) {
    hasInput = true;
    this.#admitted = this.#admitted
      .then(async () => this.admit(await files))
      .catch((error) => this.report.refuse(error.message));
  }

  async admit(files) {
    if (!files.length) throw new Error("The folder holds no files.");
    if (!this.settings.folder && files.length > 1) throw new Error("This link takes one file.");
    files.sort((one, other) => one.path.localeCompare(other.path));
    const taken = await this.taken(this.settings.folder ? files.map(({ path }) => path) : []);
    const clashes = new Set([...taken.keys()].filter((path) => taken.get(path) !== "folder"));
    const replaces = clashes.size && confirm(this.question([...clashes], files.length));
    const rows = files.map(({ path, file }) => this.report.add(path, file.size));
    for (const [index, { path, file }] of files.entries()) {
      if (taken.get(path) === "folder") rows[index].end("failed", "There is a folder of that name.");
      else if (clashes.has(path) && !replaces) rows[index].end("skipped", LEFT_OUT);
      else this.enqueue(path, file, rows[index], clashes.has(path));
    }
  }

  enqueue(path, ...more) {
    this.#unfinished.push(path);
    this.#sent = this.#sent.then(async () => {
      await this.send(path, ...more);
      this.#unfinished.shift();
      if (!this.#unfinished.length) check();
    });
  }

  // The kind of what each path holds, or soon will. Only folders that exist are listed.
  async taken(paths) {
    const [coming, listings, found] = [new Set(this.#unfinished), new Map(), new Map()];
    const kindOf = async (path) => {
      const slash = path.lastIndexOf("/");
      const folder = path.slice(0, Math.max(slash, 0));
      if (folder && (await kindOf(folder)) !== "folder") return undefined;
      if (!listings.has(folder)) {
        const query = { path: [this.settings.path, folder].filter(Boolean).join("/") };
        listings.set(folder, new Map(Object.entries(await get(address(this.settings.names, query)))));
      }
      return listings.get(folder).get(path.slice(slash + 1));
    };
    for (const path of paths) {
      const kind = coming.has(path) ? "file" : await kindOf(path);
      if (kind) found.set(path, kind);
    }
    return found;
  }

  question(clashes, total) {
    const [more, rest] = [clashes.length - NAMES_IN_QUESTION, total - clashes.length];
    const names = clashes.slice(0, NAMES_IN_QUESTION).join(", ") + (more > 0 ? `, and ${more} more` : "");
    const others = rest ? ` The other ${counted(rest)} will be uploaded either way.` : "";
    return `Already here: ${names}. Replace ${clashes.length > 1 ? "them" : "it"}?${others}`;
  }

  async send(path, file, row, replace) {
    const { folder, session, limit } = this.settings;
    if (file.size > Number(limit)) {
      return row.end("failed", `An upload is at most ${inUnits(Number(limit))}.`);
    }
    const url = folder ? folder + path.split("/").map(encodeURIComponent).join("/") : location.href;
    try {
      const query = folder ? { replace } : await this.consent(path);
      if (!query) return row.end("skipped", LEFT_OUT);
      const earlier = this.#stored.get(url);
      const { tag, undo } = await put(address(url, query), session, file, row.advance);
      earlier?.row.show("absent", `Replaced by ${folder ? "a later upload" : path}`);
      this.#stored.set(url, { row, tag });
      row.end("stored", `Uploaded, ${inUnits(file.size)}`);
      if (undo?.includes("cannot be undone")) row.show("lossy", `Uploaded. ${undo}`);
    } catch (error) {
      row.end("failed", error.message);
    }
  }

  // For a link: the query that lets an upload replace only what its user was asked about.
  async consent(name) {
    const { tag, taken } = await refresh();
    const agreed = !taken || confirm(`Already here: ${taken}. Replace it with ${name}?`);
    return agreed && { replaces: tag };
  }

  markIfGone() {
    const { tag } = document.getElementById("live").dataset;
    for (const [url, stored] of tag ? this.#stored : []) {
      if (stored.tag === tag) continue;
      stored.row.show("absent", "Changed or deleted since");
      this.#stored.delete(url);
    }
  }
}

for (const box of document.querySelectorAll(".drop")) new DropBox(box);
