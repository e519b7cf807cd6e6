// Fields, dialogs, and the buttons that do something.
import { call } from "./api.js";
import { h } from "./dom.js";
import { url } from "./format.js";
import { changed } from "./later.js";
import { prose } from "./parts.js";
import { currentQuery, go } from "./place.js";

export const field = (label, attributes) => h("label", label, h("input", { autocomplete: "off", spellcheck: "false", ...attributes }));
export const checkbox = (label, attributes) => h("label.check", h("input", { type: "checkbox", value: "true", ...attributes }), label);
export const values = (form) => Object.fromEntries(new FormData(form));

// edits gives the fields whose text differs from what they began with.
export const edits = (typed, initial) => Object.fromEntries(Object.entries(typed).filter(([name, text]) => text !== String(initial[name] ?? "")));

// search is a form whose fields are kept in the address as they are typed. A new search begins at its first page.
export function search(...fields) {
  const apply = (event) => {
    event.preventDefault();
    go(url(location.pathname, { ...currentQuery(), before: "", from: "", ...values(event.currentTarget) }), true);
  };
  return h("form.search", { role: "search", oninput: apply, onsubmit: apply }, fields);
}

// showFilters makes the search's fields say what its rows were chosen by. A date that is being typed is left alone.
export function showFilters(query) {
  for (const input of document.querySelectorAll(".search input")) {
    const wanted = query[input.name] ?? "";
    if (input.value !== wanted && !(input.type === "date" && input === document.activeElement)) input.value = wanted;
  }
}

export function show(...content) {
  const dialog = document.querySelector("dialog");
  dialog.replaceChildren(...content);
  if (!dialog.open) dialog.showModal();
}

export const closeButton = (text) => h("button", { type: "button", onclick: (event) => event.target.closest("dialog").close() }, text);
export const tell = (title, ...texts) => show(h("h2", title), ...texts.map((text) => h("p", prose(text))), h("div.actions", closeButton("Close")));

// working marks an element for as long as its work takes, and takes no more work for it meanwhile.
async function working(element, work) {
  if (element.ariaBusy) return;
  element.ariaBusy = "true";
  await work().finally(() => (element.ariaBusy = null));
}

// submits runs an action on a form's values, and shows a refusal in the form's outcome.
export function submits(run) {
  return (event) => {
    event.preventDefault();
    const form = event.currentTarget;
    const output = form.querySelector("output");
    output.replaceChildren();
    working(form, () => run(values(form)).catch((error) => output.replaceChildren(h("span", prose(error.message)))));
  };
}

export const outcome = () => h("output.filled", { fill: () => {} });

// button does something at once. If that fails, a dialog of the given title says why.
export function button(label, failure, run, attributes) {
  const onclick = (event) => working(event.currentTarget, () => run().catch((error) => tell(failure, error.message)));
  return h("button", { onclick, ...attributes }, label);
}

// saveButton has the browser save the file that a call offers.
export function saveButton(label, name, request) {
  return button(label, "Cannot download", async () => location.assign(await call(name, request)), { class: "download" });
}

// action is a button that says what it will do, and does it when that is confirmed.
export function action({ label, question, effect, fields = [], kind = "primary", run }) {
  const onsubmit = submits(async (typed) => {
    await run(typed).finally(changed);
    form.closest("dialog")?.close();
  });
  const form = h("form", { onsubmit }, h("h2", question), h("p", prose(effect)), fields, outcome(),
    h("div.actions", closeButton("Back"), h(`button.${kind}`, label)));
  return h("button", { id: label.toLowerCase().replaceAll(" ", "-"), onclick: () => show(form) }, label);
}
