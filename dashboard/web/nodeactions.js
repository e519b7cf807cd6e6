// What an admin can do to a node.
import { call } from "./api.js";
import { h } from "./dom.js";
import { clock } from "./format.js";
import { action, checkbox, field, tell } from "./forms.js";

export function nodeActions({ node: { name, maintenance }, drain: drained, verdict, evidence }) {
  return [
    (verdict || evidence.length > 0) && pardon(name),
    maintenance.some((plan) => Date.parse(plan.start) > Date.now()) && cancelMaintenance(name),
    planMaintenance(name),
    drained ? resume(name) : drain(name),
  ];
}

const pardon = (node) => action({
  label: "Pardon", question: `Pardon ${node}?`, effect: "The evidence against it is dropped, and the blacklist lets it take work at once.",
  run: () => call("Pardon", { node }),
});

const resume = (node) => action({
  label: "Resume", question: `Resume ${node}?`, effect: "The drain ends, and it takes new work.", run: () => call("ResumeNodes", { nodes: [node] }),
});

const cancelMaintenance = (node) => action({
  label: "Cancel maintenance", question: `Cancel the maintenance of ${node}?`, effect: "All of its maintenance that has not begun is dropped.",
  run: () => call("ResumeNodes", { nodes: [node], planned: true }),
});

const forceField = () => checkbox("Also end the tasks that cannot be moved", { name: "force" });

const drain = (node) => action({
  label: "Drain", question: `Drain ${node}?`, effect: "It takes no new work. Its tasks run to their end, unless you give a deadline.",
  fields: [field("Reason", { name: "reason" }), field("Move the tasks that remain after (minutes)", { name: "minutes", type: "number", min: 0, max: 1e6 }), forceField()],
  run: ({ reason, minutes, force }) => addDrain(node, { reason, deadline: minutes ? `${minutes * 60}s` : null, force: !!force }),
});

const planMaintenance = (node) => action({
  label: "Plan maintenance", question: `Plan maintenance of ${node}?`,
  effect: "Until it begins, the node takes only tasks whose time limits end them in time. Then the tasks that remain are moved.",
  fields: [
    field("Reason", { name: "reason" }),
    h("div.fields", field("From", { name: "start", type: "datetime-local", required: true, max: "9999-12-31T23:59" }),
      field("For (hours)", { name: "hours", type: "number", min: 0.01, max: 1e5, step: "any", placeholder: "until resumed" })),
    forceField(),
  ],
  run: ({ reason, start, hours, force }) => addDrain(node, { reason, start: new Date(start), length: hours ? `${Math.round(hours * 3600)}s` : null, force: !!force }),
});

// Someone may have drained the node since the dialog was opened, and their drain stands.
async function addDrain(node, request) {
  const [earlier] = (await call("Drain", { nodes: [node], keepEarlier: true, ...request })).earlier;
  if (!earlier) return;
  const { by, reason, deadline } = earlier.drain;
  tell(`${node} had a drain already`, `It is by ${by}${deadline ? `, with a deadline at ${clock(deadline)}` : ""}${reason ? `: ${reason}` : "."}`,
    "It stays as it is. To replace it, end it first.");
}
