// One task: its attempts, their logs, and its outputs.
import { call, Refusal } from "./api.js";
import { ended, jobURL, taskURL, url, word } from "./format.js";
import { action, saveButton } from "./forms.js";
import { logButtons, logPane, readLog } from "./log.js";
import { loadOutputs, outputsCard } from "./outputs.js";
import { badge, card, chip, empty, heading, link, notice, prose, table } from "./parts.js";
import { attemptState, latest, timeline } from "./timeline.js";
import { loadUse, useCells, useColumns } from "./use.js";

// A job's use is asked for on one node, which holds no more of its tasks than this.
const mostOnNode = 1000;

export async function loadTask(job, stage, index) {
  const { tasks } = await call("ListTasks", { job, stage, from: index, limit: 1 });
  if (tasks[0]?.index !== Number(index)) throw new Refusal(`Stage ${stage} of job ${job} has no task ${index}. Indexes start at 0.`);
  return tasks[0];
}

export async function task({ parts: [id, stage, index], query, caller, memory }) {
  const [job, t] = await Promise.all([call("GetJob", { job: id }), loadTask(id, stage, index)]);
  const attempt = t.attempts.find((a) => a.number === Number(query.attempt)) ?? latest(t);
  const name = `${stage}/${index}`;
  const selection = { job: id, path: name };
  const [log, outputs, use] = await Promise.all([
    readLog(memory, attempt),
    word(t.state) === "succeeded" ? loadOutputs(memory, { ...selection, limit: 100 }) : { files: [] },
    loadTaskUse(memory, id, attempt),
  ]);
  const href = (a) => url(taskURL(id, stage, index), { attempt: a.number });
  const { size, count } = job.stages.find((s) => s.name === stage);
  const addresses = attempt?.result ? [] : (attempt?.ports ?? []).map((port) => ` · ${attempt.address}:${port}`);
  return {
    title: `${name} of job ${id}`,
    body: [
      heading([name, " ", badge(t.state)], ["A task of ", link(jobURL(id), `job ${id}, ${job.name}`), attempt?.result?.item && ` · ${attempt.result.item}`, addresses],
        (caller.admin || caller.user === job.user) && [
          t.failedFiles && saveButton("Download what the failed attempt left", "Download", { ...selection, failed: true }),
          !ended(t) && count > 1 && cancelTask(id, t),
        ]),
      attempt?.result?.reason && notice(attemptState(attempt), prose(`Attempt ${attempt.number}: ${attempt.result.reason}`)),
      card("Attempts", "", t.attempts.length
        ? timeline("Attempt", t.attempts.map((a) => ({ name: a.number, href: href(a), state: attemptState(a), attempts: [a], size: t.size ?? size })))
        : empty("It has not been given to a node.")),
      use && card("In use now", "", table(useColumns, [useCells(use)])),
      card("Logs", [t.attempts.length > 1 && t.attempts.map((a) => chip(href(a), a === attempt, attemptState(a), `attempt ${a.number}`)), logButtons(log)],
        logPane(log, attempt)),
      outputsCard(selection, outputs),
    ],
  };
}

async function loadTaskUse(memory, job, attempt) {
  if (!attempt?.startedAt || attempt.result) return null;
  const [use] = await loadUse(memory, { jobs: [job], node: attempt.node, tasks: mostOnNode });
  return use?.tasks.find((t) => t.attempt.serial === attempt.id.serial);
}

function cancelTask(job, { stage, index }) {
  return action({
    label: "Cancel task", kind: "danger", question: `Cancel ${stage}/${index}?`, effect: "The other tasks go on, and the job then ends as cancelled.",
    run: () => call("CancelTasks", { job, stage, indexes: [{ first: index, last: index }] }),
  });
}
