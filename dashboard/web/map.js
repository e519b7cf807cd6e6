// The map of nodes by rack.
import { call } from "./api.js";
import { h, printable } from "./dom.js";
import { counted, fraction, nodeURL, number, percent, url } from "./format.js";
import { bar, chip } from "./parts.js";
import { go } from "./place.js";

// The worst come first.
export const nodeStates = ["lost", "unhealthy", "blacklisted", "probation", "warning", "draining", "ready"];

// look is a node's state, except that one which needs attention never looks well.
export const look = (state, needsAttention) => (state === "ready" && needsAttention ? "warning" : state);

export async function loadNodes() {
  return (await call("Nodes")).map((node) => ({ conditions: [], gpus: 0, usedGpus: 0, ...node, state: look(node.state, node.needsAttention) }));
}

// Up to this many nodes are drawn with their names.
const mostNamed = 60;
const cell = 9;

export const groupBy = (list, key) => Map.groupBy(list, (item) => item[key]);
export const inOrder = new Intl.Collator("en", { numeric: true }).compare;
const load = (node) => Math.max(fraction(node.usedCpu, node.cpu), fraction(node.usedMemory, node.memory), fraction(node.usedGpus, node.gpus));
const describe = (node) => printable([`${node.name}: ${node.state}, ${percent(load(node))} full`, ...node.conditions].join("\n"));
export const worstFirst = (a, b) => nodeStates.indexOf(a.state) - nodeStates.indexOf(b.state) || inOrder(a.name, b.name);

// stateChips counts the nodes in each state, and leads to their list.
export function stateChips(nodes, query = {}) {
  const groups = groupBy(nodes, "state");
  return nodeStates.filter((state) => groups.has(state) || query.state === state).map((state) => {
    const current = query.state === state;
    return chip(url("/nodes", { ...query, from: "", state: current ? "" : state }), current, state, `${number(groups.get(state)?.length ?? 0)} ${state}`);
  });
}

export function nodeMap(nodes) {
  const named = nodes.length <= mostNamed;
  const racks = [...groupBy(nodes, "rack")].sort(([a], [b]) => inOrder(a, b));
  return h(named ? "div.map.named" : "div.map", racks.map(([rack, members]) => h("div.rack",
    h("a.rack-name", { href: url("/nodes", { rack }), title: printable(rack) }, rack),
    named ? h("div.tiles", members.sort((a, b) => inOrder(a.name, b.name)).map(tile)) : grid(members))));
}

function tile(node) {
  return h(`a.tile.${node.state}`, { href: nodeURL(node.name), title: describe(node) },
    h("b", node.name), h("span", node.state === "ready" ? counted(node.attempts, "task") : node.state), bar(load(node), node.state));
}

// grid draws one shape for each colour, since an element for each of thousands of nodes would be slow.
// A ready node is a pale square that deepens with its load. Any other is larger and round, so colour is not the only sign.
function grid(nodes) {
  const columns = Math.min(120, Math.max(10, Math.ceil(Math.sqrt(nodes.length * 2.5))));
  const shapes = {};
  nodes.forEach((node, i) => {
    const [x, y] = [(i % columns) * cell, Math.floor(i / columns) * cell];
    const ready = node.state === "ready";
    const kind = ready ? `ready.load${Math.ceil(load(node) * 3)}` : node.state;
    shapes[kind] = (shapes[kind] ?? "") + (ready ? `M${x + 1} ${y + 1}h7v7h-7z` : `M${x} ${y + 4.5}a4.5 4.5 0 0 0 9 0a4.5 4.5 0 0 0-9 0`);
  });
  const under = (event) => {
    const box = event.currentTarget.getBoundingClientRect();
    return nodes[Math.floor((event.clientY - box.top) / cell) * columns + Math.floor((event.clientX - box.left) / cell)];
  };
  return h("div.grid", {
    onpointermove: (event) => (event.currentTarget.title = under(event) ? describe(under(event)) : ""),
    onclick: (event) => under(event) && go(nodeURL(under(event).name)),
  }, h("svg", { width: columns * cell, height: Math.ceil(nodes.length / columns) * cell, role: "img", "aria-label": counted(nodes.length, "node") },
    Object.entries(shapes).map(([kind, d]) => h(`path.${kind}`, { d }))));
}
