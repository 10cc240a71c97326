// @ts-check
// Search and filters. The page is whole without them.
"use strict";

const search = /** @type {HTMLInputElement} */ (document.getElementById("search"));
const state = /** @type {HTMLSelectElement} */ (document.getElementById("state"));
const shown = /** @type {HTMLOutputElement} */ (document.getElementById("shown"));

/** @param {ParentNode} within @param {string} selector @returns {HTMLElement[]} */
const all = (within, selector) => Array.from(within.querySelectorAll(selector), (found) => /** @type {HTMLElement} */ (found));

/** @type {Map<HTMLElement, string>} */
const texts = new Map();

/** @param {HTMLElement} item @param {string[]} words */
function matches(item, words) {
  const isInState =
    state.value === "old-data" ? item.hasAttribute("data-old-data") : !state.value || item.classList.contains(state.value);
  if (!texts.has(item)) texts.set(item, (item.textContent ?? "").toLowerCase());
  return isInState && words.every((word) => texts.get(item)?.includes(word));
}

function filter() {
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  const isFiltered = words.length > 0 || state.value !== "";
  let [total, left] = [0, 0];
  for (const group of all(document, ".group")) {
    const items = all(group, ".item");
    for (const item of items) item.hidden = !matches(item, words);
    const count = items.filter((item) => !item.hidden).length;
    group.hidden = count === 0;
    group.style.containIntrinsicSize = `${count * 50}px`;
    total += items.length;
    left += count;
  }
  for (const more of all(document, "details.more")) {
    more.toggleAttribute("open", isFiltered);
    all(more, "summary")[0].hidden = isFiltered;
  }
  shown.value = isFiltered ? `Filtered: ${left} of ${total} shown` : "";
}

search.addEventListener("input", filter);
state.addEventListener("change", filter);
addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== search) {
    event.preventDefault();
    search.focus();
  }
});
// Not every browser can unfold them by its style sheet for print.
addEventListener("beforeprint", () => all(document, "details").forEach((folded) => folded.setAttribute("open", "")));
document.getElementById("filters")?.removeAttribute("hidden");
