// The search through jobs.
import { call } from "./api.js";
import { h } from "./dom.js";
import { clock, counted, ended, jobURL, span, stateCode, url } from "./format.js";
import { field, search } from "./forms.js";
import { badge, card, chip, empty, heading, link, pager, progress, prose, table } from "./parts.js";
import { isJob } from "./place.js";
import { isApplication } from "./submitted.js";

export const jobFilters = ["unfinished", "running", "pending", "succeeded", "failed", "cancelled"];
const pageSize = 50;

export function jobBadges(job) {
  return [badge(job.state), job.hold && !ended(job) && [" ", badge("held")], isApplication(job) && [" ", h("span.tag", job.annotations["yarn.type"])]];
}

function reason(job) {
  if (ended(job)) return job.reason;
  if (job.hold) return [job.hold.by && `held by ${job.hold.by}`, job.hold.reason].filter(Boolean).join(": ");
  return job.waitsFor.length ? `waits for job ${job.waitsFor.slice(0, 5).map((other) => other.job).join(", ")}` : job.reason;
}

export function jobTable(list) {
  return table(["Job.name", "State", "User.host", "Queue.host.extra", "Tasks.extra", "Submitted.dim", "Time.right.extra", "Reason.wide.dim.extra"], list.map((job) => [
    link(jobURL(job.id), h("span.dim", job.id), " ", job.name), jobBadges(job), job.user, job.queue, progress(job.tasks),
    clock(job.submittedAt), span(job.startedAt, job.endedAt), reason(job) && h("div.clamp", prose(reason(job))),
  ]));
}

function filterOf({ name = "", user = "", queue = "", node, state, since, until }) {
  const states = state === "unfinished" ? ["pending", "running"] : [state].filter(Boolean);
  return {
    search: name.trim(), user: user.trim(), queue: queue.trim(), node, states: states.map(stateCode),
    since: since && new Date(`${since}T00:00`), until: until && new Date(`${until}T23:59:59.999`),
  };
}

// A Search fills a page of jobs. The RM looks only so far in one call, so each step looks further back.
class Search {
  jobs = [];

  constructor(query) {
    this.filter = filterOf(query);
    this.before = query.before;
  }

  get unfinished() {
    return !!this.next && this.next !== "0" && this.jobs.length < pageSize;
  }

  async step() {
    const before = this.unfinished ? this.next : this.before;
    const page = await call("ListJobs", { ...this.filter, before, limit: pageSize });
    // The page has the last word on the range of numbers that it covers.
    const outside = this.jobs.filter((job) => Number(job.id) < Number(page.next) || Number(job.id) >= Number(before ?? Infinity));
    const jobs = [...page.jobs, ...await this.freshen(outside)].sort((a, b) => b.id - a.id);
    if (!this.next || Number(page.next) < Number(this.next)) [this.next, this.lookedBackTo] = [page.next, page.lookedBackTo];
    this.jobs = jobs.slice(0, pageSize);
    if (jobs.length > pageSize) this.next = this.jobs.at(-1).id;
  }

  async freshen(jobs) {
    return (await Promise.all(jobs.map((job) => (ended(job) ? job : this.numbered(job.id))))).flat();
  }

  // numbered gives the job of a number, if it passes the filters other than its name.
  async numbered(id) {
    const { jobs } = await call("ListJobs", { ...this.filter, search: "", before: Number(id) + 1, limit: 1 });
    return jobs.filter((job) => job.id === id);
  }

  async found() {
    const byNumber = !this.before && isJob(this.filter.search) ? await this.numbered(this.filter.search) : [];
    return [...byNumber, ...this.jobs.filter((job) => job.id !== byNumber[0]?.id)];
  }
}

export async function jobs({ query, memory }) {
  const key = JSON.stringify(query);
  if (memory.key !== key) Object.assign(memory, { key, search: new Search(query) });
  const looking = memory.search;
  await looking.step();
  const found = await looking.found();
  const here = (more) => url("/jobs", { ...query, before: "", ...more });
  const none = Object.keys(query).length ? "No job matches." : prose("No job has been submitted. Try `rung run -- hostname`.");
  return {
    title: "Jobs",
    unfinished: looking.unfinished,
    body: [
      heading("Jobs", "Those that are unfinished, and all of history."),
      search(field("Part of a name, or a number", { name: "name", type: "search" }), field("User", { name: "user", type: "search" }),
        field("Queue", { name: "queue", type: "search" }),
        field("Submitted from", { name: "since", type: "date" }), field("To", { name: "until", type: "date" })),
      card("Newest first",
        [
          query.node && chip(here({ node: "" }), true, "running", `on ${query.node}`),
          jobFilters.map((state) => chip(here({ state: query.state === state ? "" : state }), query.state === state, state, state)),
        ],
        found.length ? jobTable(found) : !looking.unfinished && empty(none),
        looking.unfinished ? progressOf(looking, found)
          : pager(query.before && link(here(), "Newest"), looking.next !== "0" && link(here({ before: looking.next }), "Older"))),
    ],
  };
}

function progressOf({ next, lookedBackTo }, found) {
  return h("p.empty.searching", { role: "status" },
    `Found ${counted(found.length, "job")} so far, back to job ${next}${lookedBackTo ? ` of ${clock(lookedBackTo)}` : ""}. Looking further…`);
}
