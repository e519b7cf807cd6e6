// Where the reader is: the address, and the entry of the browser's history.

// go shows another view, and refresh loads this one again. main.js listens for both.
export function go(address, replace = false) {
  if (replace) history.replaceState(history.state, "", address);
  else history.pushState(null, "", address);
  dispatchEvent(new Event("route"));
}

export const refresh = () => dispatchEvent(new Event("refresh"));
export const currentQuery = () => Object.fromEntries(new URLSearchParams(location.search));

// entry names the present entry of the history.
export function entry() {
  if (!history.state) history.replaceState(crypto.randomUUID(), "");
  return history.state;
}

// Where the reader was on each entry that was left.
const marks = new Map();

export function mark(left) {
  marks.set(left, { top: scrollY, row: document.activeElement.closest("tr")?.dataset.key });
}

// returnToMark reports whether the reader has been on this entry before.
export function returnToMark() {
  const found = marks.get(entry());
  if (!found) return false;
  scrollTo(0, found.top);
  if (found.row) document.querySelector(`tr[data-key="${CSS.escape(found.row)}"] a`)?.focus({ preventScroll: true });
  return true;
}

// What a value in an address must be like.
export const oneOf = (words) => (text) => words.includes(text);
export const isIndex = (text) => /^\d{1,9}$/.test(text);
export const isJob = (text) => /^[1-9]\d{0,14}$/.test(text);
export const isDate = (text) => /^[12]\d{3}-\d\d-\d\d$/.test(text) && new Date(text).toJSON()?.startsWith(text);

// checkedQuery leaves out the values that break their rules, and lists them.
export function checkedQuery(rules) {
  const { good = [], bad = [] } = Object.groupBy(Object.entries(currentQuery()).filter(([, value]) => value),
    ([name, value]) => (Object.hasOwn(rules, name) && !rules[name](value) ? "bad" : "good"));
  return { query: Object.fromEntries(good), ignored: bad.map(([name, value]) => `${name}=${value.slice(0, 60)}`) };
}
