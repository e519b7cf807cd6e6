// What a job's owner, or an admin, can do to it.
import { call } from "./api.js";
import { h } from "./dom.js";
import { bytes, cores, ended, limit, url, word } from "./format.js";
import { action, button, checkbox, edits, field } from "./forms.js";
import { isApplication } from "./submitted.js";

export function jobActions(j, spec, caller) {
  const copy = !isApplication(j) && h("a.button", { id: "copy", href: url("/submit", { copy: j.id }) }, "Copy");
  if (ended(j)) return [copy, word(j.state) !== "succeeded" && retry(j)];
  return [j.annotations.page && caller.user === j.user && masterPage(j), copy, spec?.stages && change(j, spec, caller), j.hold ? release(j) : hold(j), cancel(j)];
}

// The master's page opens at an origin of its own, and gets no hold on this window.
function masterPage(j) {
  const open = async () => window.open(await call("OpenPage", { job: j.id }), "_blank", "noopener,noreferrer");
  return button("Open the master's page", "Cannot open the page", open, { id: "master-page" });
}

const cancel = (j) => action({
  label: "Cancel job", kind: "danger", question: `Cancel job ${j.id}?`, effect: "Its tasks are stopped, and then its cleanup runs.",
  run: () => call("Cancel", { job: j.id }),
});

const hold = (j) => action({
  label: "Hold", question: `Hold job ${j.id}?`, effect: "No more of its tasks start until it is released. Those that run go on.",
  fields: [field("Reason", { name: "reason" })], run: ({ reason }) => call("Hold", { job: j.id, reason }),
});

const release = (j) => action({
  label: "Release", question: `Release job ${j.id}?`, effect: "Its tasks may start again.", run: () => call("Release", { job: j.id }),
});

// A stage that ran out of memory is offered what the RM advises.
function retry(j) {
  const stage = j.stages.find((s) => s.kind !== "STAGE_KIND_ADDED" && word(s.state) !== "succeeded") ?? j.stages[0];
  const advised = j.advice.find((advice) => advice.stage === stage.name)?.size?.memoryBytes;
  const id = crypto.randomUUID();
  return action({
    label: "Retry", question: `Retry job ${j.id}?`,
    effect: `The tasks that did not succeed run again, and then the stages after them and the cleanup. New limits are for ${stage.name}, and a blank one stays as it was.`,
    fields: h("div.fields",
      field("Memory", { name: "memory", placeholder: bytes(stage.size.memoryBytes), value: Number(advised) > Number(stage.size.memoryBytes) && bytes(advised) }),
      field("CPU", { name: "cpu", placeholder: cores(stage.size.millicores) }), field("Disk", { name: "disk" }),
      field("Time limit", { name: "time", placeholder: limit(stage.timeLimit) || "none" })),
    run: (fields) => call("Retry", { id, job: j.id, fields }),
  });
}

function change(j, spec, caller) {
  const stage = spec.stages.find(({ name }) => j.stages.some((s) => s.name === name && !ended(s))) ?? spec.stages[0];
  const now = { time: limit(stage.timeLimit), "at once": stage.maxRunning || "", priority: j.priority, queue: j.queue, front: j.frontAt ? "true" : "" };
  const input = (label, name, placeholder) => field(label, { name, value: now[name], placeholder });
  return action({
    label: "Change", question: `Change job ${j.id}?`, effect: "A new limit holds for all of its unfinished stages, and for the tasks that run now.",
    fields: [
      h("div.fields", input("Time limit", "time", "none"), input("Tasks at once", "at once", "any number"), input("Priority", "priority"), input("Queue", "queue")),
      caller.admin && checkbox("Put it before all other jobs", { name: "front", checked: !!j.frontAt }),
    ],
    run: async (typed) => {
      const fields = edits({ front: caller.admin ? "" : now.front, ...typed }, now);
      if (Object.keys(fields).length) await call("Update", { job: j.id, fields });
    },
  });
}
