// @ts-check
// The filter. The page is whole without it. It is kept in the address, so that a filtered page can be sent on.
"use strict";

const controls = {
  search: /** @type {HTMLInputElement} */ (document.getElementById("search")),
  show: /** @type {HTMLSelectElement} */ (document.getElementById("state")),
  namespace: /** @type {HTMLSelectElement} */ (document.getElementById("namespace")),
};
const shown = /** @type {HTMLOutputElement} */ (document.getElementById("shown"));

/** @param {ParentNode} within @param {string} selector @returns {HTMLElement[]} */
const all = (within, selector) => Array.from(within.querySelectorAll(selector), (found) => /** @type {HTMLElement} */ (found));

/** @param {string} [list] */
const words = (list = "") => list.split(/\s+/).filter(Boolean);

/**
 * A pair is a Secret and a workload, or an object that is in no such pair. `rows.rs` says which rows follow from it.
 * Its marks are the colours and the tallies of those rows.
 * @typedef {{key: string, objects: string[], namespace: string, names: string[], marks: Set<string>}} Pair
 * @type {Pair[] | undefined}
 */
let pairs;

/** @param {HTMLElement[]} rows @returns {Pair[]} */
function findPairs(rows) {
  const lines = (document.getElementById("objects")?.textContent ?? "").toLowerCase().split("\n").map((line) => line.split("\t"));
  /** @type {Map<string, Set<string>>} */
  const marks = new Map();
  for (const row of rows) {
    const key = row.dataset.about ?? "";
    const own = marks.get(key) ?? new Set();
    [...row.classList, ...words(row.dataset.tallies)].forEach((token) => own.add(token.split("=")[0]));
    marks.set(key, own);
  }
  const namespaceObjects = new Map(lines.flatMap(([namespace, ...names], number) => (names.includes(`namespace/${namespace}`) ? [[namespace, String(number)]] : [])));
  const candidates = [...marks.keys()].filter(Boolean).map((key) => {
    const namespace = lines[Number(words(key)[0])][0];
    const objects = [...words(key), namespaceObjects.get(namespace) ?? key];
    const names = words(key).flatMap((object) => lines[Number(object)]);
    return { key, objects, namespace, names, marks: new Set([key, ...objects].flatMap((each) => [...(marks.get(each) ?? [])])) };
  });
  const inPairs = new Set(candidates.flatMap(({ key, objects }) => objects.filter((object) => object !== key)));
  return candidates.filter(({ key }) => !inPairs.has(key));
}

/** @param {Pair} pair @param {string} state */
const isIn = ({ marks }, state) => marks.has(state) && !(state === "good" && ["bad", "doubtful", "unknown"].some((mark) => marks.has(mark)));

/** A word that is some object's whole name means that name. Any other is a part of a name, or a finding's code. @param {Pair[]} pairs */
function choose(pairs) {
  const { search, show, namespace } = controls;
  let chosen = pairs.filter((pair) => (!show.value || isIn(pair, show.value)) && (!namespace.value || pair.namespace === namespace.value));
  for (const word of words(search.value.toLowerCase())) {
    const isWholeName = pairs.some(({ names }) => names.includes(word));
    chosen = chosen.filter(({ names, marks }) => (isWholeName ? names.includes(word) : marks.has(word) || names.some((name) => name.includes(word))));
  }
  return chosen;
}

/** @param {HTMLElement} scope */
function recount(scope) {
  /** @type {Map<string | undefined, number>} */
  const counts = new Map();
  const seen = new Set();
  for (const token of all(scope, ".item:not([hidden])").flatMap((row) => words(row.dataset.tallies))) {
    const [name, object] = token.split("=");
    if (object === undefined || !seen.has(token)) counts.set(name, (counts.get(name) ?? 0) + 1);
    seen.add(token);
  }
  for (const counter of all(scope, "[data-counts]").filter((counter) => counter.closest(".scope") === scope)) {
    const [count, unit] = [counts.get(counter.dataset.counts) ?? 0, counter.dataset.unit];
    counter.children[0].textContent = String(count);
    counter.children[1].textContent = unit ? ` ${unit}${count === 1 ? "" : "s"}` : "";
    counter.closest("li, .badge")?.toggleAttribute("data-empty", count === 0);
  }
}

function filter() {
  const { search, show, namespace } = controls;
  const parts = [namespace.value && `namespace ${namespace.value}`, search.value.trim() && `"${search.value.trim()}"`, show.value && show.selectedOptions[0].text];
  const name = parts.filter(Boolean).join(", ");
  const rows = all(document, ".item");
  pairs ??= findPairs(rows);
  const chosen = choose(pairs);
  const visible = new Set(["", ...chosen.flatMap((pair) => [pair.key, ...pair.objects])]);
  for (const row of rows) row.hidden = !visible.has(row.dataset.about ?? "");
  /** @param {HTMLElement} holder */
  const isEmptied = (holder) => holder.querySelector(".item") !== null && !holder.querySelector(".item:not([hidden])");
  for (const holder of all(document, ".card, .group")) holder.hidden = isEmptied(holder);
  for (const note of all(document, ".emptied")) note.hidden = !isEmptied(note.parentElement ?? note);
  for (const group of all(document, ".group:not([hidden])")) {
    group.style.containIntrinsicSize = `auto ${all(group, ":scope > :not([hidden])").length * 50}px`;
  }
  for (const more of all(document, "details.more")) more.toggleAttribute("open", name !== "");
  for (const card of all(document, ".card:not([hidden])").slice(0, name ? 12 : 0)) card.setAttribute("open", "");
  document.body.toggleAttribute("data-filtered", name !== "");
  all(document, ".scope:not([hidden])").forEach(recount);
  const result = chosen.length ? `Filtered by ${name}: ${chosen.length} of ${pairs.length} pairs of a Secret and a workload` : `Nothing matches ${name}. That does not mean that all is well.`;
  shown.value = name && result;
}

function readAddress() {
  const query = new URLSearchParams(location.search);
  for (const [name, control] of Object.entries(controls)) {
    const value = query.get(name) ?? "";
    // An address may name a namespace that has no row in this report.
    const isListed = [...controls.namespace.options].some((option) => option.value === value);
    if (control === controls.namespace && !isListed) controls.namespace.add(new Option(value));
    control.value = value;
  }
  if (location.search || document.body.hasAttribute("data-filtered")) filter();
}

function writeAddress() {
  const query = new URLSearchParams(Object.entries(controls).map(([name, control]) => [name, control.value]).filter(([, value]) => value));
  filter();
  history.replaceState(null, "", query.size ? `?${query}` : location.pathname);
}

Object.values(controls).forEach((control) => control.addEventListener("input", writeAddress));
addEventListener("pageshow", readAddress);
addEventListener("popstate", readAddress);
addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== controls.search) {
    event.preventDefault();
    controls.search.focus();
  }
});
addEventListener("focusin", ({ target }) => target instanceof HTMLElement && target.matches("code") && getSelection()?.selectAllChildren(target));
// Not every browser can unfold them by its style sheet for print.
addEventListener("beforeprint", () => all(document, "details").forEach((folded) => folded.setAttribute("open", "")));
// A link must lead to below the bar, whose height depends on the filter and on the width of the window.
new ResizeObserver(([{ target }]) => document.documentElement.style.setProperty("--bar", `${target.clientHeight}px`)).observe(all(document, ".toolbar")[0]);
document.getElementById("filters")?.removeAttribute("hidden");
