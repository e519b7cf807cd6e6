// The parts of a view that may be slow to come, and so hold up no page: logs, live use, forecasts and outputs.
import { call, optional } from "./api.js";
import { refresh } from "./place.js";

// How many milliseconds a page waits for such a part before it is drawn without.
const patience = 40;

// A browser opens six connections to a server, and a node that hangs holds one for seconds. So these take turns on a few.
let freeLines = 4;
const waiting = [];

// slowCall gives {refused} in place of an error. It is dropped when its view is left.
export async function slowCall(memory, name, request) {
  if (freeLines > 0) freeLines--;
  else await new Promise((proceed) => waiting.push(proceed));
  try {
    return await optional(call(name, request, memory.leaving.signal));
  } finally {
    if (waiting.length) waiting.shift()();
    else freeLines++;
  }
}

let changes = 0;

// changed loads all of the view again, after the reader has changed something.
export function changed() {
  changes++;
  refresh();
}

// every makes a version that is new after so many seconds.
export const every = (seconds) => Math.floor(performance.now() / 1000 / seconds);

// later gives what load last gave, or undefined before then. It loads again when the version differs, or after a refusal.
export async function later(memory, name, version, load) {
  const part = (memory[`later ${name}`] ??= {});
  const wanted = JSON.stringify([version, changes, part.value?.refused && every(3)]);
  if (part.loading || part.version === wanted) return part.value;
  part.version = wanted;
  part.loading = load().then((value) => (part.value = value)).finally(() => (part.loading = null));
  await Promise.race([part.loading, new Promise((done) => setTimeout(done, patience))]);
  if (!part.value) part.loading?.then(() => memory.leaving.signal.aborted || refresh());
  return part.value;
}
