// Chooses the view for the address, and keeps it up to date.
//
// A view is an async function of the address's parts and query. It loads what it needs and returns {title, body}.
// With `unfinished` too, it is called again at once.
import { call, login, Refusal } from "./api.js";
import { cluster } from "./cluster.js";
import { h, printable, redraw } from "./dom.js";
import { states } from "./format.js";
import { showFilters } from "./forms.js";
import { job } from "./job.js";
import { jobFilters, jobs } from "./jobs.js";
import { listenForKeys } from "./keys.js";
import { nodeStates } from "./map.js";
import { node } from "./node.js";
import { nodes } from "./nodes.js";
import { link, notice, prose } from "./parts.js";
import { checkedQuery, entry, go, isDate, isIndex, isJob, mark, oneOf, returnToMark } from "./place.js";
import { queues } from "./queues.js";
import { submit } from "./submit.js";
import { task } from "./task.js";

// Each has a path, a view, and the rules for its query.
const routes = [
  [/^\/$/, cluster],
  [/^\/nodes$/, nodes, { state: oneOf(nodeStates), from: isIndex }],
  [/^\/nodes\/([^/]+)$/, node],
  [/^\/queues$/, queues],
  [/^\/jobs$/, jobs, { state: oneOf(jobFilters), since: isDate, until: isDate, before: isJob }],
  [/^\/jobs\/(\d{1,15})$/, job, { state: oneOf(states), from: isIndex }],
  [/^\/jobs\/(\d{1,15})\/([^/]+)\/(\d{1,9})$/, task, { attempt: isIndex }],
  [/^\/submit$/, submit, { copy: isJob }],
];
// After so many milliseconds with no answer, the page says that it is not up to date.
const slowAfter = 2000;
const main = document.querySelector("main");
const banner = document.getElementById("outage");

// Each update takes a turn, and one that is overtaken is dropped.
let turn = 0;
let timer;
// Runs from the first update that has no answer, through any that overtake it.
let watchdog;
// The path and the entry of the history that the page now shows, and the caller as the RM knows it.
let shownPath;
let shownEntry;
let caller;
// What a view keeps from one update to the next.
let memory;
// The list whose pager was used last.
let pagedList;

async function load() {
  const kept = memory;
  caller ??= await call("GetOverview");
  document.getElementById("user").textContent = printable(caller.user) + (caller.admin ? " (admin)" : "");
  const [pattern, view, rules = {}] = routes.find(([pattern]) => pattern.test(location.pathname)) ?? [];
  if (!view) throw new Refusal("There is no such page.");
  const parts = location.pathname.match(pattern).slice(1).map(decodeURIComponent);
  const { query, ignored } = checkedQuery(rules);
  const page = await view({ parts, query, caller, memory: kept });
  const warning = ignored.length > 0 && notice("pending", "Part of the address is ignored", h("p", `This page can make nothing of ${ignored.join(" or ")}.`));
  return { ...page, query, body: [warning, page.body] };
}

function refusal(error) {
  if (error.outage) {
    return { title: "Waiting", outage: error.message, body: notice("failed", "This page cannot be loaded just now", h("p", "It will appear as soon as it can be.")) };
  }
  if (!error.locked) return { title: "Not shown", body: notice("failed", "This cannot be shown", h("p", prose(error.message)), link("/", "Back to the cluster")) };
  const advice = "Each link works once. Press Enter where `rung ui` runs, or run it again, and open the link that it prints.";
  return { title: "Locked", body: notice("pending", "This browser has not been let in", h("p", prose(advice))) };
}

function draw({ title, body, query = {}, outage }) {
  const arriving = shownPath !== location.pathname;
  document.title = `${printable(title)} · Rung`;
  if (arriving) main.replaceChildren();
  redraw(main, h("main", [body]));
  showFilters(query);
  for (const tab of document.querySelectorAll("nav a")) {
    tab.ariaCurrent = tab.pathname.split("/")[1] === location.pathname.split("/")[1] ? "page" : null;
  }
  main.ariaBusy = "false";
  if (outage) return;
  if (arriving) (main.querySelector("[autofocus]") ?? main).focus({ preventScroll: true });
  if (arriving || shownEntry !== entry()) placeReader(arriving);
  [shownPath, shownEntry] = [location.pathname, entry()];
}

// A page that the reader comes back to is as it was left. The next page of a list begins with its first row in view.
function placeReader(arriving) {
  if (returnToMark()) return;
  if (arriving) scrollTo(0, 0);
  else if (pagedList?.getBoundingClientRect().top < 0) pagedList.scrollIntoView();
}

function showOutage(cause) {
  banner.hidden = !cause;
  banner.textContent = cause ? `Not up to date: ${printable(cause)}` : "";
  main.classList.toggle("stale", !!cause);
}

async function update() {
  const mine = ++turn;
  const began = performance.now();
  clearTimeout(timer);
  watchdog ??= setTimeout(() => banner.hidden && showOutage("the RM has not answered yet."), slowAfter);
  const page = await load().catch(refusal);
  if (mine !== turn) return;
  clearTimeout(watchdog);
  watchdog = null;
  showOutage(page.outage);
  if (!page.outage || shownPath !== location.pathname) draw(page);
  // A view that is costly for the RM is asked for less often, and a hidden one not at all.
  const pause = page.outage ? 1000 : Math.min(5000, Math.max(1000, 10 * (performance.now() - began)));
  timer = setTimeout(() => document.hidden || update(), page.unfinished ? 0 : pause);
}

function route(event) {
  if (shownPath && shownEntry !== entry()) mark(shownEntry);
  // Fields keep what is typed in them, so a step through the history, or to another form, builds them anew.
  if (event?.type === "popstate" || shownPath !== location.pathname || location.pathname === "/submit") {
    shownPath = null;
    memory?.leaving.abort();
    memory = { leaving: new AbortController() };
  }
  main.ariaBusy = "true";
  update();
}

document.addEventListener("click", (event) => {
  const anchor = event.target.closest("a[href]");
  if (!anchor || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  pagedList = anchor.closest(".pager")?.closest(".card");
  go(anchor.href);
});
document.addEventListener("visibilitychange", () => document.hidden || !memory || update());
addEventListener("popstate", route);
addEventListener("route", route);
addEventListener("refresh", update);
addEventListener("hashchange", () => login().then(route));
history.scrollRestoration = "manual";
listenForKeys();
login().then(route);
