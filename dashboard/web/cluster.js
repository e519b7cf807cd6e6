// The cluster at a glance. What is wrong comes first.
import { call } from "./api.js";
import { conditionList, conditionTexts, toneOf } from "./conditions.js";
import { h } from "./dom.js";
import { bytes, clock, cores, counted, duration, fraction, number, seconds, url } from "./format.js";
import { jobTable } from "./jobs.js";
import { loadNodes, nodeMap, stateChips, worstFirst } from "./map.js";
import { badge, card, empty, gauge, link, nodeLink, notice, prose, stat, table } from "./parts.js";
import { shares } from "./queues.js";

const mostTroubled = 6;
const mostUsers = 6;
const hour = 3600e3;

export async function cluster() {
  const [overview, nodes, { queues }, unfinished, failed] = await Promise.all([
    call("GetOverview"), loadNodes(), call("ListQueues"),
    call("ListJobs", { states: ["STATE_PENDING", "STATE_RUNNING"], limit: 8 }),
    call("ListJobs", { states: ["STATE_FAILED"], since: new Date(Date.now() - 24 * hour), limit: 5 }),
  ]);
  const waiting = overview.unfinishedJobs > 0;
  return {
    title: "Cluster",
    body: [
      overview.conditions.length > 0 && notice(toneOf(overview.conditions[0]), "The RM needs attention", conditionList(overview.conditions)),
      headline(nodes, overview.conditions.length > 0),
      use(overview.samples),
      nodes.length > 0 && card("Nodes by rack", stateChips(nodes), nodeMap(nodes)),
      h("div.pair", card("Queues and shares", "", shares(queues, mostUsers)), card("Lanes", "", lanes(overview.lanes))),
      card("Unfinished jobs", waiting && link(url("/jobs", { state: "unfinished" }), `All ${number(overview.unfinishedJobs)}`),
        unfinished.jobs.length ? jobTable(unfinished.jobs) : empty(prose("Nothing is running or waiting. Try `rung run -- hostname`."))),
      failed.jobs.length > 0 && card("Failed in the last day", link(url("/jobs", { state: "failed" }), "All failed jobs"), jobTable(failed.jobs)),
    ],
  };
}

// The headline is green only if all is well, with the RM too.
function headline(nodes, rmTroubled) {
  if (!nodes.length) return notice("unhealthy", "No node has joined, so nothing can run", h("p", prose("Start `rungd agent` on a host, or try Rung with `rungd dev`.")));
  const unusual = nodes.filter((node) => node.state !== "ready" || node.conditions.length).sort(worstFirst);
  if (!unusual.length) return !rmTroubled && notice("ready", nodes.length === 1 ? "The one node is ready" : `All ${number(nodes.length)} nodes are ready`);
  const troubled = unusual.filter((node) => node.needsAttention);
  const some = (list, one, many) => `${number(list.length)} of ${counted(nodes.length, "node")} ${list.length === 1 ? one : many}`;
  const title = troubled.length ? `${some(troubled, "needs", "need")} attention` : `${some(unusual, "is", "are")} drained or due for maintenance`;
  const listed = [...troubled, ...unusual.filter((node) => !node.needsAttention)].slice(0, mostTroubled);
  const state = troubled[0]?.state;
  return notice(state === "draining" ? "warning" : (state ?? "draining"), title,
    table(["Node.host", "State", "Reason.wide"], listed.map((node) => [nodeLink(node.name), badge(node.state), conditionTexts(node)])),
    unusual.length > listed.length && link("/nodes", `and ${number(unusual.length - listed.length)} more`));
}

function use(samples) {
  const now = samples.at(-1);
  const allotted = (label, key, format) => gauge(label, now.used[key], now.room[key], format,
    chart(samples, (sample) => fraction(sample.used[key], sample.room[key]), "running"));
  const count = (label, key, state) => {
    const peak = Math.max(...samples.map((sample) => sample[key]));
    return stat(label, number(now[key]), `peak ${number(peak)}`, chart(samples, (sample) => fraction(sample[key], peak), state));
  };
  return h("div.stats",
    allotted("CPU allotted", "millicores", cores), allotted("Memory allotted", "memoryBytes", bytes),
    now.room.gpus > 0 && allotted("GPUs allotted", "gpus", number),
    count("Tasks on nodes", "running", "succeeded"), count("Tasks waiting", "waiting", "pending"),
    Object.entries(now.room.counts).map(([name, all]) => gauge(`${name} allotted`, now.used.counts[name] ?? 0, all, number)));
}

// chart plots a value from 0 to 1 over the samples' time.
function chart(samples, value, state) {
  const [first, last] = [samples[0], samples.at(-1)].map((sample) => Date.parse(sample.at));
  const line = samples.map((sample) => `${(fraction(Date.parse(sample.at) - first, last - first) * 100).toFixed(2)} ${(39 - value(sample) * 38).toFixed(2)}`).join("L");
  return [
    h(`svg.chart.${state}`, { viewBox: "0 0 100 40", preserveAspectRatio: "none", "aria-hidden": "true" },
      h("path.area", { d: `M0 40L${line}V40z` }), h("path.line", { d: `M${line}` })),
    h("div.axis", h("span", clock(first)), h("span", "now")),
  ];
}

function lanes(list) {
  return table(["Lane", "Waiting.right", "Wait.right"], list.map((lane) => [lane.lane, number(lane.waiting), duration(seconds(lane.wait))]));
}
