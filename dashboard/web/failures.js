// How a job's tasks failed, in groups.
import { h } from "./dom.js";
import { counted, ended, jobURL, number, taskURL, url, word } from "./format.js";
import { lastErrors, readLog } from "./log.js";
import { link, nodeLink, notice, prose } from "./parts.js";
import { loadTask } from "./task.js";
import { latest } from "./timeline.js";

const mostGroups = 30;
// So many of the groups are shown with the end of a task's log.
const mostSampled = 6;

export function loadFailures(j, mine, memory) {
  const groups = j.stages.flatMap((stage) => stage.failures.filter((f) => !f.mixed).map((f) => ({ job: j.id, stage: stage.name, tasksLost: stage.tasksLost, ...f })));
  return Promise.all(groups.slice(0, mostGroups).map(async (group, i) => {
    if (group.tasksLost || i >= mostSampled) return group;
    const task = await loadTask(j.id, group.stage, group.index);
    const attempt = latest(task);
    return { ...group, task, attempt, log: mine && attempt?.result?.stderrBytes > 0 && await readLog(memory, attempt) };
  }));
}

// A failed job's reason only repeats its first group.
export function outcome(j, groups) {
  if (!groups.length) return j.reason && notice(word(j.state), prose(j.reason));
  const others = j.tasks.failed - groups.reduce((sum, group) => sum + group.count, 0);
  return notice("failed", `${counted(j.tasks.failed, "task")} failed${ended(j) ? "" : " so far"}`,
    j.reason && !j.reason.endsWith(groups[0].reason) && h("p", prose(j.reason)), groups.map(failure),
    others > 0 && link(url(jobURL(j.id), { state: "failed" }), `and ${number(others)} more, which failed in other ways`));
}

function failure({ job, stage, index, count, reason, attempt, log }) {
  return h("div.failure",
    h("p", count > 1 && [h("b", counted(count, "task")), ", such as "], link(taskURL(job, stage, index), `${stage}/${index}`),
      attempt?.result?.item && ` (${attempt.result.item})`, attempt && [" on ", nodeLink(attempt.node)], ": ", prose(reason)),
    log && lastErrors(log));
}
