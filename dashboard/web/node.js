// One node: all that is not as usual about it, and what runs there.
import { call } from "./api.js";
import { conditionList, toneOf } from "./conditions.js";
import { h } from "./dom.js";
import { bytes, clock, cores, jobURL, number, pairs, room, url, word } from "./format.js";
import { look } from "./map.js";
import { nodeActions } from "./nodeactions.js";
import { badge, card, empty, facts, gauge, heading, link, notice, prose, stat, table } from "./parts.js";
import { loadUse, useCells, useColumns } from "./use.js";

export async function node({ parts: [name], caller, memory }) {
  const detail = await call("GetNode", { node: name });
  const n = detail.node;
  const use = await loadUse(memory, { jobs: n.connected ? [...new Set(detail.tasks.map((task) => task.job))] : [], node: name, tasks: detail.tasks.length });
  return {
    title: name,
    body: [
      heading([name, " ", badge(look(word(n.state), n.needsAttention))],
        ["Rack ", link(url("/nodes", { rack: n.rack }), n.rack), [n.address, n.version && `agent ${n.version}`, pairs(n.labels)].filter(Boolean).map((fact) => ` · ${fact}`)],
        caller.admin && nodeActions(detail)),
      n.conditions.length > 0 && notice(toneOf(n.conditions[0]), consequence(n), conditionList(n.conditions),
        detail.drain?.deadline && h("p", `The tasks that remain are ${detail.drain.force ? "moved or ended" : "moved"} at ${clock(detail.drain.deadline)}.`)),
      stats(detail),
      card("Tasks", n.attempts > 0 && [n.attempts > detail.tasks.length && `The oldest ${detail.tasks.length} of ${number(n.attempts)}`, link(url("/jobs", { node: name }), "Their jobs")],
        tasks(detail, use)),
      n.maintenance.length > 0 && card("Maintenance", "", maintenance(n.maintenance)),
      card("Checks", !n.connected && detail.lastHeard && "As last reported", checks(detail)),
      (n.disks.length > 0 || n.mounts.length > 0) && card("Disks and mounts", "", disks(n)),
      card("Blacklist", detail.until && `Until ${clock(detail.until)}`, blacklist(detail)),
    ],
  };
}

function consequence(n) {
  if (word(n.state) === "lost") return "Its tasks are given up, and it takes no work";
  if (!n.connected || !["ready", "probation"].includes(word(n.state))) return "It takes no new work";
  return n.needsAttention ? "It takes work, but needs attention" : "It takes work that will end before its maintenance";
}

function stats({ node: n, reserve, lastHeard }) {
  const allotted = (label, key, format) => gauge(label, n.used?.[key] ?? 0, n.room?.[key] ?? 0, format);
  return h("div.stats", allotted("CPU allotted", "millicores", cores), allotted("Memory allotted", "memoryBytes", bytes),
    n.room?.gpus > 0 && allotted("GPUs allotted", "gpus", number),
    Object.entries(n.room?.counts ?? {}).map(([name, all]) => gauge(`${name} allotted`, n.used?.counts[name] ?? 0, all, number)),
    stat("Tasks", number(n.attempts), "", room(reserve) && h("p.dim", `${room(reserve)} kept for cleanups`)),
    stat("Agent", n.connected ? "Connected" : "Away", "", h("p.dim", lastHeard ? `Last heard at ${clock(lastHeard)}` : "Its last contact is unknown")));
}

function tasks(detail, use) {
  if (!detail.tasks.length) return empty("Nothing runs here.");
  const measured = new Map(use.flatMap(({ job, tasks: list }) => list.map((task) => [`${job}/${task.stage}/${task.attempt.index}`, task])));
  const note = (task) => [task.stopping && "stopping", task.stays && "a drain does not move it", task.endsBy && `ends by ${clock(task.endsBy)}`].filter(Boolean).join(" · ");
  return table(["Task.host", "Job", "User.host", "Note.dim.extra", ...useColumns], detail.tasks.map((task) => [
    link(`${jobURL(task.job)}/${task.task}`, task.task), link(jobURL(task.job), task.job), task.user, note(task), ...useCells(measured.get(`${task.job}/${task.task}`)),
  ]));
}

function maintenance(list) {
  return table(["From", "Until", "By.host", "Reason.wide"], list.map((plan) => [clock(plan.start), plan.end ? clock(plan.end) : "it is resumed", plan.by, plan.reason]));
}

// The notice has each check's advice.
function checks({ node: n, checks: list, lastHeard }) {
  if (list.length) {
    return table(["Check", "State", "Finding.wide", "Since.dim.extra"], list.map((check) => [
      h("code", check.code), check.failing ? h("span.badge.failed", "failing") : badge("warning"), prose(check.text), check.since && clock(check.since),
    ]));
  }
  if (n.connected) return empty(prose("No check is failing. `rung health` on the node shows them all."));
  return empty(lastHeard ? `Unknown. None was failing at ${clock(lastHeard)}.` : "Unknown, since the node is away.");
}

function disks(n) {
  return [
    n.disks.length > 0 && table(["Disk.path", "Limits.extra", "Bandwidth.extra", "State.wide"], n.disks.map((disk) => [
      h("code", disk.dir), disk.hardLimit ? "hard, by project quota" : "sampled", disk.fairBandwidth ? "shared fairly" : "not controlled",
      disk.leftOut ? [h("span.badge.warning", "left out"), " ", prose(disk.leftOut)] : "in use",
    ])),
    n.mounts.length > 0 && facts(["Tasks may mount", n.mounts.map((path) => h("p", h("code", path)))]),
  ];
}

// A verdict is one of the node's conditions.
function blacklist({ verdict, evidence }) {
  if (!evidence.length) return empty(verdict ? prose(verdict) : "There is no evidence against this node.");
  return table(["Job", "Task", "User.host.extra", "When.dim.extra", "Failure.wide"],
    evidence.map((e) => [link(jobURL(e.job), e.job), link(`${jobURL(e.job)}/${e.task}`, e.task), e.user, clock(e.at), prose(e.reason)]));
}
