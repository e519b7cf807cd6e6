// The form for a new job, empty or copied from another.
import { call } from "./api.js";
import { h } from "./dom.js";
import { bytes, commandLine, counted, jobURL, limit } from "./format.js";
import { edits, field, outcome, submits, values } from "./forms.js";
import { heading, link, notice, prose } from "./parts.js";
import { entry, go } from "./place.js";

// fieldsOf gives a job as the form shows it. A field that is not edited is not sent, so nothing is lost by rounding.
function fieldsOf(spec) {
  const [stage] = spec.stages;
  return {
    command: commandLine(stage).replace(/\r\n?/g, "\n"), name: spec.name, tasks: stage.count, cpu: stage.size.millicores / 1000, memory: bytes(stage.size.memoryBytes),
    gpus: Number(stage.size.gpus) || "", disk: bytes(stage.diskBytes), time: limit(stage.timeLimit), retries: stage.retries || "",
    queue: spec.queue, priority: spec.priority || "", image: stage.image,
  };
}

// A draft belongs to an entry of the browser's history, so Back finds it. Its id lasts until a job has been made of it.
function loadDraft(initial) {
  const key = `draft ${entry()}`;
  const draft = JSON.parse(sessionStorage.getItem(key)) ?? { id: crypto.randomUUID(), fields: initial };
  return Object.assign(draft, { save: (changes) => sessionStorage.setItem(key, JSON.stringify(Object.assign(draft, changes))) });
}

export async function submit({ query: { copy }, memory }) {
  const { queues } = await call("ListQueues");
  const spec = copy && (memory.spec ??= await call("GetSpec", { job: copy }));
  const initial = spec ? fieldsOf(spec) : { tasks: 1, cpu: 1, memory: "1GiB" };
  const draft = (memory.draft ??= loadDraft(initial));
  const input = (label, name, more) => field(label, { name, value: draft.fields[name], ...more });
  const send = async (typed) => {
    draft.save({ fields: typed });
    const job = await call("Submit", { id: draft.id, job: copy, fields: spec ? edits(typed, initial) : typed }).catch(doubt);
    draft.save({ id: crypto.randomUUID() });
    go(jobURL(job));
  };
  return {
    title: "New job",
    body: [
      heading("New job", prose("A shell command, as one task or an array. For files and stages, use `rung submit`.")),
      spec && copied(copy, spec),
      h("form.card.narrow", { onsubmit: submits(send), oninput: (event) => draft.save({ fields: values(event.currentTarget) }) },
        h("label", "Command", h("textarea.filled", {
          name: "command", rows: 4, autofocus: true, spellcheck: "false", placeholder: 'echo "task $RUNG_INDEX on $RUNG_NODE"',
          fill: (area) => (area.defaultValue ||= draft.fields.command ?? ""),
        })),
        h("div.fields", input("Name", "name"), input("Tasks", "tasks", { inputmode: "numeric", readonly: !!spec?.stages[0].items }),
          input("CPU for each", "cpu"), input("Memory for each", "memory"),
          input("GPUs for each", "gpus", { placeholder: "0" }), input("Disk for each", "disk", { placeholder: "the default" }),
          input("Time limit", "time", { placeholder: "such as 1h30m" }), input("Retries", "retries", { placeholder: "0" }),
          input("Queue", "queue", { list: "queues", placeholder: "your default" }), input("Priority", "priority", { placeholder: "0" }),
          input("Image", "image", { placeholder: "none" })),
        h("datalist", { id: "queues" }, queues.filter((queue) => !queue.hasChildren && !queue.closed).map((queue) => h("option", { value: queue.name }))),
        outcome(), h("div.actions", h("button.primary", "Submit"))),
    ],
  };
}

function doubt(error) {
  if (!error.outage) throw error;
  throw new Error(`${error.message.replace(/\.$/, "")}. The job may have been submitted all the same. The same form again makes no second job, but an edited one does.`);
}

function copied(id, spec) {
  const [stage, ...further] = spec.stages;
  const some = (list, noun) => list.length > 0 && counted(list.length, noun);
  const kept = [
    some(spec.files, "file"), some(Object.keys(stage.env), "variable"), some(stage.mounts, "mount"), stage.items && "the list of items",
    spec.setup && "the setup", some(further, "further stage"), spec.cleanup && "the cleanup",
  ].filter(Boolean);
  return h("div.narrow", notice("running", ["A copy of ", link(jobURL(id), `job ${id}`)],
    h("p", further.length > 0 && `The fields are those of its first stage, ${stage.name}. `, `It keeps that job's other settings${kept.length ? `: ${kept.join(", ")}` : ""}.`),
    h("p", prose("It has none of that job's secret variables or registry logins, and waits for no other job. If it needs those, use `rung submit`."))));
}
