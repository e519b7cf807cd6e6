// The cluster at a glance. What is wrong comes first.
import { call } from "./api.js";
import { h } from "./dom.js";
import { bytes, clock, cores, counted, duration, fraction, number, percent, seconds, url } from "./format.js";
import { jobTable } from "./jobs.js";
import { groupBy, nodeMap, nodeStates, stateChips } from "./map.js";
import { badge, card, empty, link, meter, nodeLink, notice, prose, stat, table } from "./parts.js";

const mostTroubled = 6;
const mostUsers = 6;
const hour = 3600e3;

export async function cluster() {
  const [overview, nodes, { queues }, unfinished, failed] = await Promise.all([
    call("GetOverview"), call("Nodes"), call("ListQueues"),
    call("ListJobs", { states: ["STATE_PENDING", "STATE_RUNNING"], limit: 8 }),
    call("ListJobs", { states: ["STATE_FAILED"], since: new Date(Date.now() - 24 * hour), limit: 5 }),
  ]);
  return {
    title: "Cluster",
    body: [
      verdict(nodes),
      use(overview.samples),
      nodes.length > 0 && card("Nodes by rack", stateChips(nodes), nodeMap(nodes)),
      h("div.pair", card("Queues and shares", "", shares(queues)), card("Lanes", "", lanes(overview.lanes))),
      card(overview.unfinishedJobs ? counted(overview.unfinishedJobs, "unfinished job") : "Unfinished jobs", overview.unfinishedJobs > 0 && link(url("/jobs", { state: "unfinished" }), "All unfinished jobs"),
        unfinished.jobs.length ? jobTable(unfinished.jobs) : empty(prose("Nothing is running or waiting. Try `rung run -- hostname`."))),
      failed.jobs.length > 0 && card("Failed in the last day", link(url("/jobs", { state: "failed" }), "All failed jobs"), jobTable(failed.jobs)),
    ],
  };
}

function verdict(nodes) {
  if (!nodes.length) return notice("unhealthy", "No node has joined, so nothing can run", h("p", prose("Start `rungd agent` on a host, or try Rung with `rungd dev`.")));
  const troubled = groupBy(nodes.filter((node) => node.state !== "ready" || node.reason), "state");
  const count = [...troubled.values()].flat().length;
  if (!count) return notice("ready", nodes.length === 1 ? "The one node is ready" : `All ${number(nodes.length)} nodes are ready`);
  const present = nodeStates.filter((state) => troubled.has(state));
  const most = count <= mostTroubled ? count : Math.floor(mostTroubled / present.length);
  const rows = present.flatMap((state) => {
    const group = troubled.get(state);
    const more = group.length - most;
    return group.slice(0, most).map((node, i) => [nodeLink(node.name), badge(state), prose(node.reason ?? ""),
      i === most - 1 && more > 0 && link(url("/nodes", { state }), `and ${number(more)} more`)]);
  });
  return notice(present[0], `${number(count)} of ${counted(nodes.length, "node")} ${count === 1 ? "needs" : "need"} attention`,
    table(["Node", "State", "Reason.wide", ".right"], rows));
}

function use(samples) {
  const now = samples.at(-1);
  const share = (key) => (sample) => fraction(sample.used[key], sample.room[key]);
  const [cpu, memory] = [share("millicores"), share("memoryBytes")];
  const count = (label, key, state) => {
    const peak = Math.max(...samples.map((sample) => sample[key]));
    return stat(label, number(now[key]), `peak ${number(peak)}`, chart(samples, (sample) => fraction(sample[key], peak), state));
  };
  return h("div.stats",
    stat("CPU allotted", percent(cpu(now)), `${cores(now.used.millicores)} of ${cores(now.room.millicores)}`, chart(samples, cpu, "running")),
    stat("Memory allotted", percent(memory(now)), `${bytes(now.used.memoryBytes)} of ${bytes(now.room.memoryBytes)}`, chart(samples, memory, "running")),
    count("Tasks on nodes", "running", "succeeded"),
    count("Tasks waiting", "waiting", "pending"));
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

// bound words a guarantee or a cap, in which a resource that is zero is not stated.
function bound(r) {
  const amounts = [
    [r?.millicores, (n) => `${cores(n)} CPU`],
    [r?.memoryBytes, bytes],
    [r?.gpus, (n) => `${number(n)} GPU`],
    ...Object.entries(r?.counts ?? {}).map(([name, count]) => [count, (n) => `${number(n)} ${name}`]),
  ];
  return amounts.filter(([amount]) => Number(amount)).map(([amount, words]) => words(amount)).join(", ");
}

function shares(queues) {
  const row = (name, share, terms) => [name, meter(share.fraction, percent(share.fraction)), number(share.running), number(share.waiting), terms];
  const set = (label, r) => (bound(r) ? `; ${label} ${bound(r)}` : "");
  return table(["Queue and user", "Share of the cluster", "Running.right", "Waiting.right", "Terms.dim.right"], queues.flatMap((queue) => {
    const users = Object.entries(queue.users).sort(([, a], [, b]) => b.fraction - a.fraction || b.waiting - a.waiting);
    return [
      row(h("b", queue.name), queue.share, `weight ${queue.weight}${set("at least", queue.guarantee)}${queue.closed ? ", closed" : set("at most", queue.cap)}${set("each user at most", queue.userCap)}${queue.paused ? "; paused" : ""}`),
      ...users.slice(0, mostUsers).map(([user, share]) => row(h("a.within", { href: url("/jobs", { user }) }, user), share, "")),
      ...(users.length > mostUsers ? [[h("span.within.dim", `and ${number(users.length - mostUsers)} more`), "", "", "", ""]] : []),
    ];
  }));
}

function lanes(list) {
  return table(["Lane", "Waiting.right", "Wait.right"], list.map((lane) => [lane.lane, number(lane.waiting), duration(seconds(lane.wait))]));
}
