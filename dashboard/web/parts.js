// The pieces of which the views are made.
import { h, printable } from "./dom.js";
import { fraction, nodeURL, number, percent, states, total, word } from "./format.js";

export const link = (href, ...text) => h("a", { href }, ...text);
export const nodeLink = (name) => h("a", { href: nodeURL(name), title: printable(name) }, name);
export const badge = (state) => h(`span.badge.${word(state)}`, word(state));
export const empty = (...text) => h("p.empty", ...text);
export const width = (share) => ({ width: `${(share * 100).toFixed(2)}%` });

// prose sets the commands in one of Rung's sentences as code.
export const prose = (text) => text.split("`").map((part, i) => (i % 2 ? h("code", part) : part));

// A card is known by its title from one update to the next. If part of that changes, the title is [fixed, changing].
export function card(title, aside, ...body) {
  return h("section.card", { "data-key": [title].flat()[0] }, h("div.card-head", h("h2", title), h("div.aside", aside)), ...body);
}

export const heading = (title, about, ...actions) => h("div.heading", h("div", h("h1", title), h("p.dim", about)), h("div.actions", actions));
export const notice = (state, title, ...body) => h(`section.notice.${state}`, h("h2", title), ...body);
export const stat = (label, value, detail, ...more) => h("section.card.stat", h("h2", label), h("p", h("strong", value), " ", h("span.dim", detail)), ...more);

// table takes its columns as "Title" or "Title.class", and a list of cells for each row. A column that is empty in every
// row is left out. One of the class "extra" is left out of a narrow window. A row is known by its first link.
export function table(columns, rows) {
  const shown = columns.flatMap((column, i) => {
    const classes = column.match(/(\.[a-z]+)*$/)[0];
    const filled = rows.some((cells) => [cells[i]].flat(Infinity).some(Boolean));
    return filled ? [{ i, classes, title: column.slice(0, column.length - classes.length) }] : [];
  });
  const row = (cells) => {
    const element = h("tr", shown.map(({ i, classes }) => h(`td${classes}`, [cells[i]])));
    element.dataset.key = element.firstChild.querySelector("a")?.getAttribute("href") ?? "";
    return element;
  };
  return h("div.scroll", h("table", h("thead", h("tr", shown.map(({ classes, title }) => h(`th${classes}`, title)))), h("tbody", rows.map(row))));
}

// facts lists the pairs of [name, value] that have a value.
export const facts = (...list) => h("dl", list.filter(([, value]) => value).map(([name, value]) => [h("dt", name), h("dd", [value])]));
export const pager = (...links) => h("div.pager", links);

export const bar = (share, state = "running") => h("div.bar", h(`i.${state}`, { style: width(share) }));
export const meter = (share, text, state) => h("div.meter", bar(share, state), h("span", text));

// gauge shows how much of a whole is taken, in the words of format.
export function gauge(label, part, whole, format, ...more) {
  const share = fraction(part, whole);
  return stat(label, percent(share), `${format(part)} of ${format(whole)}`, more.length ? more : bar(share));
}

export function progress(counts) {
  const all = total(counts);
  const present = states.filter((state) => counts[state]);
  return h("div.meter.long", { title: present.map((state) => `${number(counts[state])} ${state}`).join(", ") },
    h("div.bar", present.filter((state) => state !== "pending").map((state) => h(`i.some.${state}`, { style: width(fraction(counts[state], all)) }))),
    h("span", `${number(counts.succeeded)}/${number(all)}`, counts.failed > 0 && [", ", h("b.failed", `${number(counts.failed)} failed`)]));
}

export const chip = (href, current, state, ...text) => h(`a.chip.${state}`, { href, "aria-current": current && "true" }, ...text);
