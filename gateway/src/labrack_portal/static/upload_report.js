// What became of each file, and of all together. Failures and omissions are listed first, and whole.

function inUnits(bytes) {
  const power = Math.min(Math.floor(Math.log10(bytes || 1) / 3), 4);
  return `${+(bytes / 1000 ** power).toFixed(1)} ${["B", "KB", "MB", "GB", "TB"][power]}`;
}

const counted = (number) => `${number.toLocaleString("en")} file${number === 1 ? "" : "s"}`;

class UploadReport {
  #files = { waiting: 0, stored: 0, failed: 0, skipped: 0 };
  #bytes = { all: 0, sent: 0 };

  constructor(section) {
    [this.problems, this.others] = section.querySelectorAll("ul");
    [this.total, this.bar] = section.querySelector(".total").children;
  }

  get isBusy() {
    return this.#files.waiting > 0;
  }

  // A problem that is no single file's.
  refuse(message) {
    this.#item("Nothing was uploaded").show("failed", message);
    announce(`Nothing was uploaded. ${message}`);
  }

  add(name, size) {
    const item = this.#item(name);
    let sentBefore = 0;
    const advance = (sent) => {
      this.#bytes.sent += sent - sentBefore;
      sentBefore = sent;
      this.#showTotal();
    };
    this.#files.waiting++;
    this.#bytes.all += size;
    advance(0);
    return {
      show: item.show,
      advance: (sent) => {
        item.show("sending", `${inUnits(sent)} of ${inUnits(size)}`);
        advance(sent);
      },
      end: (state, text) => {
        item.show(state, text);
        this.#files.waiting--;
        this.#files[state]++;
        if (state !== "stored") this.#bytes.all -= size;
        advance(state === "stored" ? size : 0);
        if (!this.isBusy) announce(this.total.textContent);
      },
    };
  }

  #item(name) {
    const [item, note] = [element("li"), element("span", "Waiting")];
    item.append(element("b", name), note);
    this.others.append(item);
    const show = (state, text) => {
      [item.className, note.textContent] = [state, text];
      if (["failed", "skipped", "lossy"].includes(state)) this.problems.append(item);
    };
    return { show };
  }

  #showTotal() {
    const { waiting, stored, failed, skipped } = this.#files;
    const { all, sent } = this.#bytes;
    const files = `${stored.toLocaleString("en")} of ${counted(waiting + stored + failed + skipped)}`;
    const parts = [
      waiting ? `Uploading: ${files} done, ${inUnits(sent)} of ${inUnits(all)}.` : `Uploaded ${files}, ${inUnits(all)}.`,
      failed && `${counted(failed)} failed.`,
      skipped && `${counted(skipped)} left out.`,
    ];
    this.total.textContent = parts.filter(Boolean).join(" ");
    Object.assign(this.bar, { hidden: !waiting, value: sent / (all || 1) });
  }
}
