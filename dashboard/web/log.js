// An attempt's logs, read a little at each update.
import { h } from "./dom.js";
import { bytes } from "./format.js";
import { button, saveButton } from "./forms.js";
import { later, slowCall } from "./later.js";
import { empty, prose } from "./parts.js";
import { refresh } from "./place.js";
import { Terminal } from "./terminal.js";

// How many characters a page keeps of a log's end, and of a log that the reader has asked to see whole.
const mostKept = 256 << 10;
const mostLoaded = 8 << 20;

class Log {
  offsets = { stdout: 0, stderr: 0 };
  decoders = { stdout: new TextDecoder(), stderr: new TextDecoder() };
  terminal = new Terminal();
  // How often it was read, and how often that brought something.
  reads = 0;
  version = 0;

  constructor(memory, attempt, all = false) {
    Object.assign(this, { memory, id: attempt.id, all });
  }

  async read(ended) {
    let reply;
    do {
      reply = await slowCall(this.memory, "Log", { attempt: this.id, ...this.offsets, all: this.all });
      reply.runs?.forEach((run) => this.add(run));
      if (this.terminal.trim(this.all ? mostLoaded : mostKept)) this.cut = true;
    } while (reply.more);
    this.refused = reply.refused;
    if (!ended || reply.refused) this.reads++;
    else for (const stream of ["stdout", "stderr"]) this.terminal.write(stream, this.decoders[stream].decode(), true);
    this.answered = true;
    return this;
  }

  add({ stream, offset, bytes: encoded }) {
    const binary = atob(encoded ?? "");
    const data = new Uint8Array(binary.length).map((_, i) => binary.charCodeAt(i));
    const gap = offset - this.offsets[stream];
    if (gap > 0) {
      // The log cap never takes a stream's start.
      const skipped = !this.all || this.offsets[stream] === 0;
      this.terminal.remark(stream, `[${bytes(gap)} of ${stream} ${skipped ? "not shown" : "were not kept"}]`);
      this.cut ||= skipped;
    }
    this.offsets[stream] = offset + data.length;
    this.terminal.write(stream, this.decoders[stream].decode(data, { stream: true }));
    this.version++;
  }

  async loadAll() {
    const whole = await new Log(this.memory, this, true).read(false);
    if (whole.refused) throw new Error(whole.refused);
    this.memory[`log ${this.id.serial}`] = whole;
    refresh();
  }

  // fill leaves the text as it is while the reader has scrolled up, or has selected some of it.
  fill(pre) {
    const selection = getSelection();
    const held = scrolledUp(pre.parentElement) || (!selection.isCollapsed && pre.contains(selection.anchorNode));
    if (pre.log === this && (held || pre.version === this.version)) return;
    Object.assign(pre, { log: this, version: this.version });
    pre.replaceChildren(this.terminal.draw());
  }
}

// The pane is laid out from the bottom, so it is scrolled by 0 at its end.
const scrolledUp = (pane) => pane.scrollTop < -4;

// readLog brings the log that a view keeps in its memory up to date.
export async function readLog(memory, attempt) {
  if (!attempt?.startedAt) return null;
  const log = (memory[`log ${attempt.id.serial}`] ??= new Log(memory, attempt));
  await later(memory, `log ${attempt.id.serial}`, [log.reads, log.all], () => log.read(!!attempt.result));
  return log;
}

export function logButtons(log) {
  return log?.terminal.lines.length > 0 && [
    log.cut && (log.all ? `The last ${bytes(mostLoaded)}` : button("Load all", "Cannot load the log", () => log.loadAll(), { id: "load-log" })),
    saveButton("Save", "SaveLog", { attempt: log.id }),
  ];
}

export function logPane(log, attempt) {
  if (!log) return empty("It has not started.");
  if (!log.answered) return empty("Reading…");
  if (!log.terminal.lines.length) return empty(prose(log.refused ?? (attempt.result ? "It wrote nothing." : "It has written nothing yet.")));
  const fill = (pre) => {
    log.fill(pre);
    pre.closest(".log-frame").lastChild.hidden = !scrolledUp(pre.parentElement);
  };
  const follow = (event) => event.target.previousSibling.scrollTo(0, 0);
  return [
    h("div.log-frame", { "data-key": attempt.id.serial },
      h("div.log", { tabindex: 0, role: "log", onscroll: (event) => fill(event.target.firstChild) }, h("pre.filled", { fill })),
      h("button.follow", { onclick: follow }, attempt.result ? "Go to the end" : "Paused. Follow again")),
    log.refused && h("p.dim", prose(`There may be more: ${log.refused}`)),
  ];
}

export function lastErrors(log) {
  const text = log.terminal.lastLines("stderr", 5).slice(-1500);
  return text && h("pre.sample", text);
}
