// @ts-check
// The filter. The page is whole without it. It is kept in the address, so that a filtered page can be sent on.
"use strict";

const controls = {
  search: /** @type {HTMLInputElement} */ (document.getElementById("search")),
  show: /** @type {HTMLSelectElement} */ (document.getElementById("state")),
  namespace: /** @type {HTMLSelectElement} */ (document.getElementById("namespace")),
};
const shown = /** @type {HTMLOutputElement} */ (document.getElementById("shown"));
const namespaces = new Set(Array.from(controls.namespace.options, (option) => option.value));

/** @param {ParentNode} within @param {string} selector @returns {HTMLElement[]} */
const all = (within, selector) => Array.from(within.querySelectorAll(selector), (found) => /** @type {HTMLElement} */ (found));

/** @type {Set<string | undefined> | undefined} */
let objectNames;

/** @type {Map<HTMLElement, {own: string, remote: string}>} */
const texts = new Map();

/** A row in a Secret's card is found by that Secret and its remote keys too. @param {HTMLElement} row */
function textsOf(row) {
  let found = texts.get(row);
  if (!found) {
    const card = /** @type {HTMLElement | null} */ (row.closest(".card"));
    const own = `${row.dataset.name ?? ""} ${card?.dataset.secret ?? ""} ${row.textContent}`;
    found = { own: own.toLowerCase(), remote: (card?.dataset.remote ?? "").toLowerCase() };
    texts.set(row, found);
  }
  return found;
}

/** @param {HTMLElement} row @param {string[]} words */
function matches(row, words) {
  const [show, namespace] = [controls.show.value, controls.namespace.value];
  const isInState = show === "old-data" ? row.hasAttribute("data-old-data") : !show || row.classList.contains(show);
  const name = row.dataset.name;
  // A row that names no object may concern any.
  if (name === undefined) return isInState;
  /** @param {string} word */
  const has = (word) => {
    if (objectNames?.has(word)) return word === name || word === row.closest(".card")?.getAttribute("data-secret");
    return textsOf(row).own.includes(word) || (!namespaces.has(word) && textsOf(row).remote.includes(word));
  };
  return isInState && (!namespace || name.startsWith(`${namespace}/`)) && words.every(has);
}

/** @param {HTMLElement} scope */
function recount(scope) {
  const tokens = new Set(all(scope, ".item:not([hidden])").flatMap((row) => row.dataset.tallies?.split(" ") ?? []));
  /** @type {Map<string | undefined, number>} */
  const counts = new Map();
  for (const token of tokens) {
    const name = token.split("=")[0];
    counts.set(name, (counts.get(name) ?? 0) + 1);
  }
  for (const counter of all(scope, "[data-counts]")) {
    const [count, unit] = [counts.get(counter.dataset.counts) ?? 0, counter.dataset.unit];
    counter.children[0].textContent = String(count);
    counter.children[1].textContent = unit ? ` ${unit}${count === 1 ? "" : "s"}` : "";
    counter.closest(".tiles li")?.toggleAttribute("data-empty", count === 0);
  }
}

function filter() {
  const { search, show, namespace } = controls;
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  const names = [namespace.value && `namespace ${namespace.value}`, words.length && `"${search.value.trim()}"`, show.value && show.selectedOptions[0].text];
  const name = names.filter(Boolean).join(", ");
  const rows = all(document, ".item");
  objectNames ??= new Set(rows.map((row) => row.dataset.name));
  for (const row of rows) row.hidden = !matches(row, words);
  for (const holder of all(document, ".card, .group, main section:not(#action)")) {
    holder.hidden = name !== "" && !holder.querySelector(".item:not([hidden])");
  }
  for (const group of all(document, ".group:not([hidden])")) {
    group.style.containIntrinsicSize = `${all(group, ":scope > :not([hidden])").length * 50}px`;
  }
  for (const more of all(document, "details.more")) more.toggleAttribute("open", name !== "");
  for (const card of all(document, ".card:not([hidden])").slice(0, name ? 12 : 0)) card.setAttribute("open", "");
  document.body.toggleAttribute("data-filtered", name !== "");
  document.body.dataset.show = show.value;
  const articles = all(document, "article");
  (articles.length ? articles : [document.body]).forEach(recount);
  const left = rows.filter((row) => !row.hidden).length;
  const hasMatch = rows.some((row) => !row.hidden && (row.dataset.name !== undefined || !words.length));
  shown.value = !name ? "" : hasMatch ? `Filtered by ${name}: ${left} of ${rows.length} rows` : `Nothing matches ${name}. That is no all-clear.`;
}

function readAddress() {
  const query = new URLSearchParams(location.search);
  for (const [name, control] of Object.entries(controls)) {
    const value = query.get(name) ?? "";
    // An address may name a namespace that has no row in this report.
    if (control === controls.namespace && !namespaces.has(value)) control.add(new Option(value));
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
document.getElementById("filters")?.removeAttribute("hidden");
