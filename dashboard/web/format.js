// Numbers, times and states as people read them, and the addresses of the views.

const grouped = new Intl.NumberFormat("en", { maximumFractionDigits: 2 });

export const number = (n) => grouped.format(n);
export const counted = (n, noun) => `${number(n)} ${noun}${Number(n) === 1 ? "" : "s"}`;
export const cores = (millicores) => number(millicores >= 1e5 ? Math.round(millicores / 1000) : millicores / 1000);
export const fraction = (part, whole) => (Number(whole) > 0 ? Math.min(1, part / whole) : 0);
export const percent = (share) => `${Math.round(share * 100)}%`;
export const word = (state) => state.replace(/^(NODE_)?STATE_/, "").toLowerCase();
export const stateCode = (state) => `STATE_${state.toUpperCase()}`;
export const states = ["succeeded", "failed", "cancelled", "running", "pending"];
export const ended = (thing) => !["pending", "running"].includes(word(thing.state));
export const total = (counts) => states.reduce((sum, state) => sum + counts[state], 0);
// The contract writes a duration as "1.5s".
export const seconds = (text) => parseFloat(text ?? 0);

export function bytes(n) {
  const power = Math.min(5, Math.floor(Math.log2(Math.max(1, n)) / 10));
  return `${Number((n / 1024 ** power).toFixed(1))}${["B", "KiB", "MiB", "GiB", "TiB", "PiB"][power]}`;
}

// room words the resources that are not zero. In a cap or a guarantee, those are the ones that are stated.
export function room(r) {
  const amounts = [
    [r?.millicores, (n) => `${cores(n)} CPU`],
    [r?.memoryBytes, bytes],
    [r?.gpus, (n) => `${number(n)} GPU`],
    ...Object.entries(r?.counts ?? {}).map(([name, count]) => [count, (n) => `${number(n)} ${name}`]),
  ];
  return amounts.filter(([amount]) => Number(amount)).map(([amount, words]) => words(amount)).join(", ");
}

export const pairs = (map) => Object.entries(map).map(([key, value]) => `${key}=${value}`).join(", ");

// limit writes a duration of the contract in full, as one would type it.
export function limit(text) {
  const s = seconds(text);
  const parts = [[Math.floor(s / 86400), "d"], [Math.floor(s / 3600) % 24, "h"], [Math.floor(s / 60) % 60, "m"], [s % 60, "s"]];
  return parts.filter(([amount]) => amount).map(([amount, unit]) => `${number(amount)}${unit}`).join("");
}

const quote = (text) => (/^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);

// commandLine gives a stage's command as a shell would take it.
export function commandLine({ command }) {
  return command.length === 3 && command[0] === "/bin/sh" && command[1] === "-c" ? command[2] : command.map(quote).join(" ");
}

export function duration(s) {
  const pair = (big, bigUnit, small, smallUnit) => `${Math.floor(big)}${bigUnit}${String(Math.floor(small)).padStart(2, "0")}${smallUnit}`;
  if (s < 1) return `${Math.max(0, Math.round(s * 1000))}ms`;
  if (s < 60) return `${s < 10 ? s.toFixed(1) : Math.floor(s)}s`;
  if (s < 3600) return pair(s / 60, "m", s % 60, "s");
  if (s < 86400) return pair(s / 3600, "h", (s / 60) % 60, "m");
  return pair(s / 86400, "d", (s / 3600) % 24, "h");
}

export const span = (from, to) => (from ? duration(((to ? Date.parse(to) : Date.now()) - Date.parse(from)) / 1000) : "");

// clock gives a local time, with its date unless that is today.
export function clock(at) {
  const t = new Date(at);
  const two = (n) => String(n).padStart(2, "0");
  const time = [t.getHours(), t.getMinutes(), t.getSeconds()].map(two).join(":");
  return t.toDateString() === new Date().toDateString() ? time : `${t.getFullYear()}-${two(t.getMonth() + 1)}-${two(t.getDate())} ${time}`;
}

export function url(path, query) {
  const search = new URLSearchParams(Object.entries(query).filter(([, value]) => value)).toString();
  return search ? `${path}?${search}` : path;
}

export const jobURL = (id) => `/jobs/${id}`;
export const nodeURL = (name) => `/nodes/${encodeURIComponent(name)}`;
export const taskURL = (job, stage, index) => `/jobs/${job}/${encodeURIComponent(stage)}/${index}`;
