// Builds and updates the page. A string only ever becomes a text node or an attribute's value.

const svgTags = new Set(["svg", "path"]);
// An element that has a fill looks after its own children: each update calls it with the element.
const handlers = ["onclick", "onsubmit", "oninput", "onchange", "onpointermove", "onscroll", "fill"];
// These say what the reader is doing, which no view knows.
const ownAttributes = ["open", "aria-busy"];
// Control characters, and those that reorder the text around them.
const unprintable = /[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;

export function printable(text) {
  return text.replace(unprintable, (c) => {
    const code = c.charCodeAt(0).toString(16);
    return code.length > 2 ? `\\u${code}` : `\\x${code.padStart(2, "0")}`;
  });
}

// h("td.dim", {title}, ...children) makes an element. The attributes are optional, and empty children are left out.
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = svgTags.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  if (classes.length) element.setAttribute("class", classes.join(" "));
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (handlers.includes(name)) element[name] = value;
    else if (name === "style") Object.assign(element.style, value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  for (const child of children.flat(Infinity)) {
    if (child instanceof Node) element.append(child);
    else if (child || child === 0) element.append(printable(String(child)));
  }
  return element;
}

// redraw makes an element's children like fresh's, in place, so that focus, selection, typing and scrolling survive.
export function redraw(element, fresh) {
  const focused = document.activeElement;
  patch(element, fresh);
  if (focused !== document.activeElement) focused.focus({ preventScroll: true });
  for (const child of element.querySelectorAll(".filled")) child.fill(child);
}

// An old node serves for a new one of the same identity, so a row keeps its place in the reader's hands as others come and go.
const identity = (node) => `${node.nodeName} ${node.id || node.dataset?.key || node.classList?.[0] || ""}`;

function patch(old, fresh) {
  const spare = Map.groupBy(old.childNodes, identity);
  const pairs = [...fresh.childNodes].map((node) => [spare.get(identity(node))?.shift(), node]);
  for (const unused of [...spare.values()].flat()) unused.remove();
  let next = old.firstChild;
  for (const [present, node] of pairs) {
    if (present && present === next) next = next.nextSibling;
    else old.insertBefore(present ?? node, next);
    if (present instanceof Element) patchElement(present, node);
    else if (present && present.data !== node.data) present.data = node.data;
  }
}

function patchElement(old, fresh) {
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && !ownAttributes.includes(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) === value) continue;
    // The content security policy forbids setting a style as an attribute.
    if (name === "style") old.style.cssText = value;
    else old.setAttribute(name, value);
  }
  for (const name of handlers) if (old[name] !== fresh[name]) old[name] = fresh[name];
  if (!old.fill) patch(old, fresh);
}
