// The outputs of a job or of one task, a page at a time.
import { call } from "./api.js";
import { h } from "./dom.js";
import { bytes } from "./format.js";
import { button, saveButton } from "./forms.js";
import { later, slowCall } from "./later.js";
import { card, empty, pager, prose, table } from "./parts.js";
import { refresh } from "./place.js";

const furtherPage = 500;

// loadOutputs lists the first of the outputs that {job, path, limit} selects, again whenever the version differs.
export async function loadOutputs(memory, request, version) {
  if (memory.outputs?.extended) return memory.outputs;
  return (memory.outputs = await later(memory, "outputs", version, () => slowCall(memory, "Outputs", request)));
}

export const hasOutputs = (list) => list?.files?.length > 0 || !!list?.next;

export function outputsCard({ job, path }, list) {
  if (!list) return card("Outputs", "", empty("Reading…"));
  if (!hasOutputs(list)) return card("Outputs", "", empty(prose(list.refused ?? "None. A task keeps what it writes under `$RUNG_OUT`, if it succeeds.")));
  const more = async () => {
    const page = await call("Outputs", { job, path, after: list.next, limit: furtherPage });
    Object.assign(list, { files: [...list.files, ...page.files], next: page.next, extended: true });
    refresh();
  };
  return card("Outputs", saveButton("Download all", "Download", { job, path }),
    table(["File.wide", "Size.right", ".right"], list.files.map((file) => [
      h("code", path ? file.path.slice(path.length + 1) : file.path), file.link ? "link" : bytes(file.size),
      !file.link && saveButton("Download", "Download", { job, path: file.path, file: true }),
    ])),
    pager(list.next && button("Show more", "Cannot list the outputs", more, { id: "more-outputs" })));
}
