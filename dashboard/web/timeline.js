// Attempts and stages against time, and what they used of what they asked for.
import { h, printable } from "./dom.js";
import { bytes, clock, cores, duration, fraction, seconds, span } from "./format.js";
import { badge, link, meter, nodeLink, table, width } from "./parts.js";
import { cpuMeter, memoryMeter } from "./use.js";

// axis returns a function that draws spans of {from, to, state} on a scale that holds all of these.
export function axis(spans) {
  const times = spans.filter((s) => s.from).flatMap((s) => [Date.parse(s.from), s.to ? Date.parse(s.to) : Date.now()]);
  const [first, last] = [Math.min(...times), Math.max(...times)];
  const at = (time) => fraction((time ? Date.parse(time) : last) - first, last - first);
  const draw = (...row) => h("div.track", row.filter((s) => s.from).map((s) => h(`i.${s.state}`, {
    title: `${s.state} from ${clock(s.from)}, for ${span(s.from, s.to)}`, style: { left: width(at(s.from)).width, ...width(at(s.to) - at(s.from)) },
  })));
  draw.label = times.length ? `Timeline: ${duration((last - first) / 1000)} from ${clock(first)}` : "Timeline";
  return draw;
}

// used compares the mean CPU and the peak memory of ended attempts with their size.
export function used(usage, size) {
  const wall = seconds(usage?.wallTime);
  if (!wall) return [meter(0, `– of ${cores(size.millicores)}`), meter(0, `– of ${bytes(size.memoryBytes)}`)];
  return [cpuMeter(seconds(usage.cpuTime) / wall, size), memoryMeter(usage.peakMemoryBytes, size)];
}

export function attemptState({ result, startedAt }) {
  if (!result) return startedAt ? "running" : "pending";
  if (result.cause === "CAUSE_EXITED" && result.exitCode === 0) return "succeeded";
  return ["CAUSE_STOPPED", "CAUSE_NOT_STARTED"].includes(result.cause) ? "cancelled" : "failed";
}

// An attempt that is only queued would hide the log of the one that it replaces.
export const latest = (task) => task?.attempts.findLast((attempt) => attempt.startedAt) ?? task?.attempts.at(-1);

// An attempt waits on its node, and then runs.
const spansOf = (attempt) => [
  { from: attempt.assignedAt, to: attempt.startedAt ?? attempt.result?.endedAt, state: "pending" },
  { from: attempt.startedAt, to: attempt.result?.endedAt, state: attemptState(attempt) },
];

function note({ result, stuck } = {}) {
  const text = printable([result?.reason, stuck && "survived SIGKILL", result?.item].filter(Boolean).join(" · "));
  return text && h("span", { title: text }, text);
}

// timeline draws rows of {name, href, state, attempts, size}. The figures are those of a row's last attempt, against
// the size that it had.
export function timeline(title, rows) {
  const draw = axis(rows.flatMap((row) => row.attempts.flatMap(spansOf)));
  return table([title, "State", "Node.host", `${draw.label}.lane.extra`, "Time.right", "Mean CPU.extra", "Peak memory", "Note.dim.note.extra"], rows.map((row) => {
    const last = row.attempts.at(-1);
    return [link(row.href, row.name), badge(row.state), last && nodeLink(last.node), draw(...row.attempts.flatMap(spansOf)),
      span(last?.startedAt, last?.result?.endedAt), ...used(last?.result?.usage, last?.size ?? row.size), note(last)];
  }));
}
