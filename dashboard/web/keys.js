// The keyboard's short cuts, and the theme.
import { h } from "./dom.js";
import { closeButton, show } from "./forms.js";
import { table } from "./parts.js";
import { go } from "./place.js";

const root = document.documentElement;

const keys = {
  1: ["Cluster", () => go("/")],
  2: ["Jobs", () => go("/jobs")],
  3: ["Nodes", () => go("/nodes")],
  4: ["Queues", () => go("/queues")],
  n: ["New job", () => go("/submit")],
  "/": ["Search", () => (document.querySelector(".search input") ? document.querySelector(".search input").focus() : go("/jobs"))],
  j: ["Next row, which Enter opens", () => step(1)],
  k: ["Previous row", () => step(-1)],
  t: ["Light or dark", switchTheme],
  "?": ["These keys", help],
};

function step(by) {
  const links = [...document.querySelectorAll("main tbody td:first-child a")];
  const at = links.findIndex((link) => link.closest("tr").contains(document.activeElement));
  links[Math.max(0, at + by)]?.focus();
}

function switchTheme() {
  const now = root.dataset.theme || (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
  root.dataset.theme = now === "dark" ? "light" : "dark";
  localStorage.setItem("theme", root.dataset.theme);
}

function help() {
  show(h("h2", "Keys"), table(["Key", "Does"], Object.entries(keys).map(([key, [does]]) => [h("kbd", key), does])), h("div.actions", closeButton("Close")));
}

export function listenForKeys() {
  root.dataset.theme = localStorage.getItem("theme") ?? "";
  document.getElementById("theme").onclick = switchTheme;
  document.getElementById("help").onclick = help;
  document.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
    if (event.target.matches("input, textarea, select")) {
      if (event.key === "Escape") document.querySelector("main").focus({ preventScroll: true });
    } else if (Object.hasOwn(keys, event.key)) {
      event.preventDefault();
      keys[event.key][1]();
    }
  });
}
