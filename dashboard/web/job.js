// One job: why it waits or failed, its stages, its attempts against time, a log, and what was submitted.
import { call } from "./api.js";
import { h } from "./dom.js";
import { loadFailures, outcome } from "./failures.js";
import { clock, counted, ended, jobURL, number, span, stateCode, states, taskURL, total, url, word } from "./format.js";
import { jobActions } from "./jobactions.js";
import { jobBadges } from "./jobs.js";
import { every, later, slowCall } from "./later.js";
import { logButtons, logPane, readLog } from "./log.js";
import { hasOutputs, loadOutputs, outputsCard } from "./outputs.js";
import { badge, card, chip, empty, heading, link, nodeLink, notice, pager, progress, prose, table } from "./parts.js";
import { annotations, application, submitted } from "./submitted.js";
import { axis, latest, timeline, used } from "./timeline.js";
import { loadUse, useCells, useColumns } from "./use.js";

const pageSize = 20;
const mostStages = 100;
const mostMeasured = 8;

export async function job({ parts: [id], query, caller, memory }) {
  const j = await call("GetJob", { job: id });
  const mine = caller.admin || caller.user === j.user;
  const ask = (name, version) => later(memory, name, [j.state, version], () => slowCall(memory, name, { job: id }));
  const [page, groups, why, spec, [use], outputs] = await Promise.all([
    loadTasks(j, query), loadFailures(j, mine, memory),
    (!ended(j) || j.lost.length > 0) && ask("WhyJob", [every(3), j.tasks.pending > 0, j.hold]),
    mine && ask("GetSpec", ended(j) || every(10)),
    loadUse(memory, { jobs: mine && j.tasks.running > 0 ? [id] : [], tasks: mostMeasured }),
    mine && j.tasks.succeeded > 0 && loadOutputs(memory, { job: id, limit: 5 }, [j.state, ended(j) || every(5)]),
  ]);
  const shown = featured(j, [...page.tasks, ...groups.flatMap((group) => group.task ?? [])], memory);
  const log = mine && shown && await readLog(memory, latest(shown));
  return {
    title: `Job ${id}`,
    body: [
      heading([h("span.dim", `Job ${id}`), " ", j.name, " ", jobBadges(j)], about(j), mine && jobActions(j, spec, caller)),
      outcome(j, groups),
      // An explanation ends with a line for each loss.
      j.lost.length > 0 && why?.lines && notice("cancelled", "No longer kept", why.lines.slice(-j.lost.length).map((line) => h("p", prose(line)))),
      why?.waits?.length > 0 && waits(j, why),
      j.advice.length > 0 && notice("running", "Next time", j.advice.map(({ stage, text }) => h("p", h("b", stage), ": ", prose(text)))),
      application(j),
      card("Stages", j.stages.length > mostStages && `The last ${mostStages} of ${number(j.stages.length)}`, stages(j)),
      use?.measured > 0 && inUse(use),
      tasks(j, page, query),
      log && card(["Logs", ` of ${shown.stage}/${shown.index}`], [link(taskURL(id, shown.stage, shown.index), "Its attempts"), logButtons(log)], logPane(log, latest(shown))),
      (hasOutputs(outputs) || outputs?.refused) && outputsCard({ job: id }, outputs),
      spec?.stages && submitted(j, spec),
      annotations(j),
    ],
  };
}

function about(j) {
  return [
    "Submitted by ", link(url("/jobs", { user: j.user }), j.user), ` at ${clock(j.submittedAt)} to the queue `, link(url("/jobs", { queue: j.queue }), j.queue),
    j.startedAt && word(j.state) !== "pending" && ` · ${ended(j) ? "ran" : "running"} for ${span(j.startedAt, j.endedAt)}`,
    j.frontAt && " · an admin has moved it to the front",
  ];
}

function waits(j, { waits: list, forecast }) {
  return notice("pending", "Why it waits",
    list.map(({ stage, text }) => h("p", stage && [h("b", stage), ": "], prose(text))),
    j.waitsFor.length > 0 && h("p.links", j.waitsFor.slice(0, pageSize).map((other) => link(jobURL(other.job), `Job ${other.job}`))),
    forecast && h("p.forecast", forecast.place > 0 && `It is number ${number(forecast.place)} in line. `,
      forecast.start ? ["Its next task is expected to start at ", h("b", clock(forecast.start)), "."] : prose(`No start can be foreseen: ${forecast.unknown}.`)));
}

// loadTasks gives all of a small job's tasks, or else a page of the stage that was asked for or that matters most.
async function loadTasks(j, query) {
  const list = (stage, more) => stage.tasksLost ? { tasks: [], next: 0 } : call("ListTasks", { job: j.id, stage: stage.name, limit: pageSize, states: query.state ? [stateCode(query.state)] : [], ...more });
  if (!query.stage && total(j.tasks) <= pageSize) {
    return { counts: j.tasks, tasks: (await Promise.all(j.stages.map((stage) => list(stage)))).flatMap((page) => page.tasks) };
  }
  const stage = j.stages.find((s) => s.name === query.stage) ?? j.stages.find((s) => s.tasks.failed) ??
    j.stages.findLast((s) => s.tasks.running) ?? j.stages.reduce((a, b) => (b.count > a.count ? b : a));
  let page = { tasks: [], next: 0 };
  if (!query.state || stage.tasks[query.state]) page = await list(stage, { from: Number(query.from) || 0 });
  while (!page.tasks.length && page.next) page = await list(stage, { from: page.next });
  return { ...page, stage, counts: stage.tasks };
}

// featured is the task whose log is shown: one that failed, or else one of the stage that the work has reached.
// Among those it stays the same, so that it can be read to its end.
function featured(j, list, memory) {
  const started = list.filter((task) => latest(task)?.startedAt);
  const inState = (state) => (task) => word(task.state) === state;
  const reached = j.stages.findLast((stage) => stage.kind !== "STAGE_KIND_CLEANUP" && started.some((task) => task.stage === stage.name));
  const choice = [started.filter(inState("failed")), started.filter((task) => task.stage === reached?.name)].find((some) => some.length) ?? started;
  const name = (task) => task && `${task.stage}/${task.index}`;
  const wrote = (task) => latest(task).result?.stdoutBytes > 0 || latest(task).result?.stderrBytes > 0;
  const task = choice.find((t) => name(t) === memory.featured) ?? choice.find(inState("running")) ?? choice.find(wrote) ?? choice[0];
  memory.featured = name(task);
  return task;
}

function stages(j) {
  const list = j.stages.slice(-mostStages);
  const spanOf = (stage) => ({ from: stage.startedAt, to: stage.endedAt, state: word(stage.state) });
  const draw = axis(list.map(spanOf));
  return table(["Stage.host", "State", "Tasks", `${draw.label}.lane.extra`, "Time.right", "Mean CPU.extra", "Peak memory.extra"], list.map((stage) => [
    link(url(jobURL(j.id), { stage: stage.name }), stage.name), badge(stage.state), progress(stage.tasks),
    draw(spanOf(stage)), span(stage.startedAt, stage.endedAt), ...used(stage.usage, stage.size),
  ]));
}

function inUse(use) {
  const rows = use.tasks.map((task) => [
    link(taskURL(use.job, task.stage, task.attempt.index), `${task.stage}/${task.attempt.index}`), nodeLink(task.node), ...useCells(task),
  ]);
  if (use.measured > 1) rows.unshift([h("b", counted(use.measured, "task")), "", ...useCells(use)]);
  return card("In use now", use.measured < use.running && `${number(use.measured)} of the ${number(use.running)} that run were measured`,
    table(["Task", "Node.host", ...useColumns], rows));
}

function tasks(j, page, query) {
  const here = (more) => url(jobURL(j.id), { stage: page.stage?.name, state: query.state, ...more });
  const rows = page.tasks.map((task) => ({
    ...task, name: `${task.stage}/${task.index}`, href: taskURL(j.id, task.stage, task.index), size: task.size ?? j.stages.find((s) => s.name === task.stage).size,
  }));
  return card(["Tasks", page.stage && ` of ${page.stage.name}`],
    states.filter((state) => page.counts[state] || query.state === state).map((state) =>
      chip(here({ state: query.state === state ? "" : state }), query.state === state, state, `${number(page.counts[state])} ${state}`)),
    rows.length ? timeline("Task", rows) : empty("No task matches."),
    pager(query.from && link(here({}), "First"),
      query.from > pageSize && !query.state && link(here({ from: query.from - pageSize }), "Previous"), page.next > 0 && link(here({ from: page.next }), "Next")));
}
