// What a job asked for, and what it says of itself.
import { h } from "./dom.js";
import { bytes, commandLine, counted, limit, number, pairs, percent, room } from "./format.js";
import { card, facts, meter, table } from "./parts.js";

const longestCommand = 4000;

function terms(stage) {
  return [
    stage.count > 1 ? `${counted(stage.count, "task")}, each with ${room(stage.size)}` : room(stage.size),
    `disk ${bytes(stage.diskBytes)}`,
    limit(stage.timeLimit) ? `time limit ${limit(stage.timeLimit)}` : "no time limit",
    stage.retries > 0 && `retries ${number(stage.retries)}`,
    stage.maxRunning > 0 && `at most ${number(stage.maxRunning)} at once`,
    ...["gang", "service", "master", "burst"].filter((kind) => stage[kind]),
    stage.noRerun && "no rerun",
    stage.image && `image ${stage.image}`,
    stage.node && `on ${stage.node}`,
    pairs(stage.constraints) && `on nodes with ${pairs(stage.constraints)}`,
    ...stage.mounts.map((mount) => `mount ${mount.path}${mount.writable ? ":rw" : ""}`),
  ].filter(Boolean).join(" · ");
}

export function submitted(j, spec) {
  const command = (stage) => {
    const line = commandLine(stage);
    return h("pre", line.slice(0, longestCommand), line.length > longestCommand && "…");
  };
  return card("Submitted", "", facts(
    ...[spec.setup, ...spec.stages, spec.cleanup].filter(Boolean).map((stage) => [stage.name, [command(stage), h("p.dim", terms(stage))]]),
    ["Priority", String(j.priority)], ["Project", j.project], ["Files", spec.files.map((file) => file.name).join(", ")]));
}

const yarnKeys = { "yarn.id": "Id", "yarn.type": "Type", "yarn.attempt": "Attempt", "yarn.final_status": "Final status", "yarn.tags": "Tags" };

// Any user can annotate a job, so an application's id must be that of the job itself.
export const isApplication = (j) => j.annotations["yarn.id"]?.match(/^application_\d+_0*(\d+)$/)?.[1] === j.id;

export function application(j) {
  if (!isApplication(j)) return null;
  const done = Math.min(1, Number(j.annotations["yarn.progress"]));
  const diagnostics = j.annotations["yarn.diagnostics"];
  return card("YARN application", "", facts(
    ...Object.entries(yarnKeys).map(([key, name]) => [name, j.annotations[key]?.replaceAll("\n", ", ")]),
    ["Progress", done >= 0 && meter(done, percent(done))], ["Diagnostics", diagnostics && h("pre", diagnostics)]));
}

// An annotation is never a link, since any user can write one.
export function annotations(j) {
  const keys = Object.keys(j.annotations).filter((key) => !(isApplication(j) && key.startsWith("yarn."))).sort();
  return keys.length > 0 && card("Annotations", "", table(["Key.host", "Value.wide"], keys.map((key) => [key, h("pre", j.annotations[key])])));
}
