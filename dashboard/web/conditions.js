// What is not as usual about a node or an RM.
import { h } from "./dom.js";
import { clock } from "./format.js";
import { prose } from "./parts.js";

const tones = { SEVERITY_NOTICE: "draining", SEVERITY_WARNING: "warning", SEVERITY_FAULT: "failed" };

export const toneOf = (condition) => tones[condition.severity];

export function conditionList(conditions) {
  return h("ul.conditions", conditions.map((condition) => h(`li.${toneOf(condition)}`,
    h("p", prose(condition.text), h("span.dim", condition.since && ` · since ${clock(condition.since)}`, condition.stale && " · as last reported")),
    condition.advice && h("p.dim", prose(condition.advice)))));
}

// conditionTexts is for a list of nodes, which has only the texts.
export const conditionTexts = (node) => node.conditions.map((text) => h("p", prose(text)));
