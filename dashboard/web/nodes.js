// The list of nodes.
import { conditionTexts } from "./conditions.js";
import { bytes, cores, counted, fraction, number, url } from "./format.js";
import { field, search } from "./forms.js";
import { loadNodes, stateChips, worstFirst } from "./map.js";
import { badge, card, empty, heading, link, meter, nodeLink, pager, table } from "./parts.js";

const pageSize = 50;

export async function nodes({ query }) {
  const text = (query.q ?? "").trim().toLowerCase();
  const found = (await loadNodes()).filter((n) => (!query.rack || n.rack === query.rack) && [n.name, n.rack, ...n.conditions].join(" ").toLowerCase().includes(text));
  const shown = found.filter((n) => !query.state || n.state === query.state).sort(worstFirst);
  // A list that has shrunk is shown from its last page.
  const from = Math.min(Number(query.from) || 0, Math.max(0, Math.ceil(shown.length / pageSize) - 1) * pageSize);
  const part = (taken, all, format) => all > 0 && meter(fraction(taken, all), `${format(taken)}/${format(all)}`);
  const rows = shown.slice(from, from + pageSize).map((n) => [
    nodeLink(n.name), badge(n.state), link(url("/nodes", { rack: n.rack }), n.rack),
    part(n.usedCpu, n.cpu, cores), part(n.usedMemory, n.memory, bytes), part(n.usedGpus, n.gpus, number), number(n.attempts), conditionTexts(n),
  ]);
  return {
    title: "Nodes",
    body: [
      heading(query.rack ? `Nodes in ${query.rack}` : "Nodes", ["Those that need attention come first. ", query.rack && link(url("/nodes", { ...query, rack: "", from: "" }), "All racks")]),
      search(field("Name, rack or reason", { name: "q", type: "search" })),
      card(["Found ", counted(shown.length, "node")], stateChips(found, query),
        rows.length ? table(["Node.host", "State", "Rack.host.extra", "CPU.extra", "Memory.extra", "GPUs.extra", "Tasks.right", "Reason.wide"], rows) : empty("No node matches."),
        pager(from > 0 && link(url("/nodes", { ...query, from: Math.max(0, from - pageSize) }), "Previous"),
          from + pageSize < shown.length && link(url("/nodes", { ...query, from: from + pageSize }), "Next"))),
    ],
  };
}
