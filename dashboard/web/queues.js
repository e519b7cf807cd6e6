// The tree of queues, and each user's share.
import { call } from "./api.js";
import { h } from "./dom.js";
import { duration, limit, number, pairs, percent, room, seconds, url } from "./format.js";
import { card, heading, link, meter, table } from "./parts.js";

export async function queues() {
  const list = (await call("ListQueues")).queues;
  return {
    title: "Queues",
    body: [
      heading("Queues", "A share is the largest part held of any one of the cluster's resources. A queue's figures include those beneath it."),
      card("Queues and shares", "", shares(list, Infinity)),
    ],
  };
}

function terms(queue) {
  const stated = (label, text) => text && `${label} ${text}`;
  return [
    `weight ${queue.weight}`, queue.closed && "closed", queue.paused && "paused",
    stated("at least", room(queue.guarantee)), stated("at most", room(queue.cap)), stated("no", queue.forbids.join(" or ")),
    stated("each user at most", room(queue.userCap)), stated("default time", limit(queue.defaultTime)), stated("longest time", limit(queue.maxTime)),
    stated("on", queue.nodes.join(", ")), stated("on nodes with", pairs(queue.constraints)),
  ].filter(Boolean).join("; ");
}

// Those who wait come first, since they are the ones that an admin is asked about.
const neediestFirst = ([, a], [, b]) => Math.sign(b.waiting) - Math.sign(a.waiting) || b.fraction - a.fraction || b.waiting - a.waiting;

export function shares(list, mostUsers) {
  const row = (name, share, more) => [
    name, meter(share.fraction, percent(share.fraction)), number(share.running), number(share.waiting),
    share.waiting > 0 && seconds(share.wait) > 0 && duration(seconds(share.wait)), more,
  ];
  const indented = (depth, ...content) => h("span", { style: { marginLeft: `${depth * 14}px` } }, content);
  return table(["Queue and user.name", "Share", "Running.right", "Waiting.right", "Longest wait.right", "Terms.wide.dim"], list.flatMap((queue) => {
    const path = queue.name.split(".");
    const users = Object.entries(queue.users).sort(neediestFirst);
    const hidden = users.slice(mostUsers);
    const waiting = hidden.filter(([, share]) => share.waiting > 0).length;
    return [
      row(indented(path.length - 1, link(url("/jobs", { queue: queue.name, state: "unfinished" }), h("b", path.at(-1)))), queue.share, terms(queue)),
      ...users.slice(0, mostUsers).map(([user, share]) => row(indented(path.length, link(url("/jobs", { user, queue: queue.name, state: "unfinished" }), user)), share)),
      ...(hidden.length ? [[indented(path.length, link("/queues", `and ${number(hidden.length)} more`, waiting > 0 && `, of whom ${number(waiting)} wait`))]] : []),
    ];
  }));
}
