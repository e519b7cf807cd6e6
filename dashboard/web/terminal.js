// Turns what a task wrote into lines, as a terminal would: with colours, and with progress bars redrawn in place.
// Any other control stays in the text, where it is spelled out. Text only ever becomes text nodes.
import { h } from "./dom.js";

const control = /(\r|\n|\x1b\[[\d;:]{0,60}[mKAG]|\x1b\[\?25[hl]|\x1b\(B)/;
const cutControl = /\x1b(\[[\d;:?]{0,60}|\()?$/;
const longestLine = 32 << 10;
// How far up a program may move to redraw.
const mostRows = 100;
const blockLines = 500;

// Every colour can be read on the log's dark ground, and backgrounds are not drawn, so no text can hide.
const palette = ["#8e99b0", "#ff7b86", "#5fd79b", "#e5cc4f", "#7fa8ff", "#d49bff", "#5fd4e0", "#eef1f7"];
const legible = (rgb) => `color-mix(in srgb, rgb(${rgb.join(" ")}) 60%, white)`;

function indexedColour(n) {
  if (n < 16) return palette[n % 8];
  if (n >= 232) return legible(Array(3).fill((n - 232) * 10 + 8));
  return legible([36, 6, 1].map((place) => (Math.floor((n - 16) / place) % 6) * 51));
}

const effects = {
  1: { fontWeight: "bold" }, 3: { fontStyle: "italic" }, 4: { textDecoration: "underline" },
  22: { fontWeight: "" }, 23: { fontStyle: "" }, 24: { textDecoration: "" }, 39: { color: "" },
};
const plain = {};

function restyle(style, codes) {
  while (codes.length) {
    const code = codes.shift();
    if (code === 0) {
      style = plain;
    } else if (code === 38 || code === 48) {
      const color = codes.shift() === 5 ? indexedColour(codes.shift()) : legible(codes.splice(0, 3));
      if (code === 38) style = { ...style, color };
    } else if ((code >= 30 && code <= 37) || (code >= 90 && code <= 97)) {
      style = { ...style, color: palette[code % 10] };
    } else if (effects[code]) {
      style = { ...style, ...effects[code] };
    }
  }
  return style;
}

// Each stream writes with a pen of its own, so that neither breaks or redraws a line of the other.
class Pen {
  style = plain;
  // Its latest lines, and the one that it is on. That is past the end until something is written there.
  rows = [];
  row = 0;
  // It is back at the start of a line, which the next text replaces.
  returned = false;
  // The start of a control whose end has not come yet.
  held = "";
}

function spansOf(lines) {
  const spans = [];
  const add = (stream, style, text) => {
    const last = spans.at(-1);
    if (last?.stream === stream && last.style === style) last.text += text;
    else spans.push({ stream, style, text });
  };
  for (const { stream, runs } of lines) {
    for (const { style, text } of runs) add(stream, style, text);
    add(stream, runs.at(-1)?.style ?? plain, "\n");
  }
  return spans.map(({ stream, style, text }) => h(`span.${stream}`, { style }, text));
}

export class Terminal {
  // Each is {stream, size, runs: [{style, text}]}.
  lines = [];
  size = 0;
  pens = { stdout: new Pen(), stderr: new Pen() };

  write(stream, text, last = false) {
    const pen = this.pens[stream];
    text = pen.held + text;
    pen.held = last ? "" : (text.slice(-70).match(cutControl)?.[0] ?? "");
    text.slice(0, text.length - pen.held.length).split(control).forEach((piece, i) => {
      if (i % 2) this.obey(stream, piece);
      else if (piece) this.print(stream, piece);
    });
  }

  // remark adds a line of the page's own, after which a stream begins afresh.
  remark(stream, text) {
    this.pens[stream] = new Pen();
    this.lines.push({ stream: "gap", size: 0, runs: [{ style: plain, text }] });
    this.size++;
  }

  // trim drops the oldest lines beyond a size, and reports whether there were any.
  trim(most) {
    let dropped = 0;
    while (this.size > most && dropped < this.lines.length) {
      const line = this.lines[dropped++];
      this.size -= line.size + 1;
      line.dropped = true;
    }
    return this.lines.splice(0, dropped).length > 0;
  }

  line(stream) {
    const pen = this.pens[stream];
    if (!pen.rows[pen.row] || pen.rows[pen.row].dropped) {
      this.lines.push((pen.rows[pen.row] = { stream, size: 0, runs: [] }));
      this.size++;
    }
    return pen.rows[pen.row];
  }

  erase(line) {
    this.size -= line.size;
    Object.assign(line, { size: 0, runs: [] });
  }

  print(stream, text) {
    const pen = this.pens[stream];
    if (!pen.returned && this.line(stream).size > longestLine) this.obey(stream, "\n");
    const line = this.line(stream);
    if (pen.returned) this.erase(line);
    pen.returned = false;
    line.runs.push({ style: pen.style, text });
    line.size += text.length;
    this.size += text.length;
    // What was written last stands last, even if its line was begun before some of the other stream.
    if (line === pen.rows.at(-1) && line !== this.lines.at(-1)) this.lines.push(...this.lines.splice(this.lines.lastIndexOf(line), 1));
  }

  obey(stream, code) {
    const pen = this.pens[stream];
    const numbers = code.slice(2, -1).split(/[;:]+/).map(Number);
    switch (code.at(-1)) {
      case "\n":
        this.line(stream);
        if (pen.rows.length > mostRows) pen.rows.shift();
        else pen.row++;
        pen.returned = true;
        break;
      case "A":
        pen.row = Math.max(0, pen.row - (numbers[0] || 1));
        pen.returned = true;
        break;
      case "\r":
      case "G":
        pen.returned = numbers[0] <= 1;
        break;
      case "K":
        if (pen.rows[pen.row] && (pen.returned || numbers[0] > 0)) this.erase(this.line(stream));
        break;
      case "m":
        pen.style = restyle(pen.style, numbers);
    }
  }

  // draw gives blocks of lines. The browser lays out only the last, and those that come into view.
  draw() {
    const blocks = [];
    for (let end = this.lines.length; end > 0; end -= blockLines) {
      const lines = this.lines.slice(Math.max(0, end - blockLines), end);
      const style = blocks.length ? { contentVisibility: "auto", containIntrinsicHeight: `auto ${lines.length}lh` } : {};
      blocks.unshift(h("div", { style }, spansOf(lines)));
    }
    return h("div", blocks);
  }

  // lastLines gives the text of a stream's last lines that are not blank.
  lastLines(stream, count) {
    return this.lines.filter((line) => line.stream === stream && line.size).slice(-count).map((line) => line.runs.map((run) => run.text).join("")).join("\n");
  }
}
