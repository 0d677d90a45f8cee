// The script of every page. Links and forms all work without it.
"use strict";

const all = (selector) => [...document.querySelectorAll(selector)];
const root = document.documentElement;

// The server writes times in the viewer's zone, which it learns from a cookie.
function tellZone() {
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  const cookie = `slotwise_zone=${encodeURIComponent(zone)}`;
  const isTold = () => document.cookie.split("; ").includes(cookie);
  if (isTold()) return;
  document.cookie = `${cookie}; path=${root.dataset.root}; max-age=31536000; samesite=lax`;
  if (isTold() && zone !== root.dataset.zone && document.querySelector("time")) location.reload();
}

// Live regions.

const fetchedAt = new WeakMap();
const troubles = new Map(); // by region

function holdsSelection(region) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.containsNode(region, true);
}

function tick() {
  if (document.hidden) return;
  for (const region of all(".live")) {
    const everyMs = 1000 * region.dataset.every;
    const isDue = everyMs && performance.now() - (fetchedAt.get(region) ?? 0) >= everyMs;
    if (isDue && !holdsSelection(region)) {
      fetchedAt.set(region, performance.now());
      htmx.trigger(region, "tick");
    }
  }
}

// Once one region's poll succeeds, retry the failed ones early rather than at their next interval.
function retrySoon() {
  for (const region of all(".live")) {
    const isRested = performance.now() - fetchedAt.get(region) > 1000;
    if (troubles.get(region.id) && isRested) fetchedAt.set(region, -Infinity);
  }
}

Idiomorph.defaults.ignoreActiveValue = true;
Idiomorph.defaults.callbacks.beforeAttributeUpdated = (name) => name !== "open";

let logsAtEnd = [];
const scrollToEnd = (log) => (log.scrollTop = log.scrollHeight);

document.addEventListener("htmx:configRequest", ({ detail }) => {
  detail.headers["X-CSRF-Token"] = document.querySelector("meta[name=csrf-token]").content;
});

document.addEventListener("htmx:beforeSwap", ({ detail }) => {
  if (!detail.target.matches(".live") || !detail.shouldSwap) return;
  // A proxy may answer with a page of its own.
  const isOurs = detail.serverResponse.includes(`id="${detail.target.id}"`);
  detail.shouldSwap = isOurs && !holdsSelection(detail.target);
  detail.isError = !isOurs;
  logsAtEnd = all(".log").filter((log) => log.scrollHeight - log.scrollTop - log.clientHeight < 8);
});

document.addEventListener("htmx:afterSwap", () => logsAtEnd.splice(0).forEach(scrollToEnd));

document.addEventListener("htmx:afterRequest", ({ detail }) => {
  if (!detail.elt.matches(".live")) return;
  const { xhr, elt } = detail;
  if (xhr.getResponseHeader("HX-Redirect") && !holdsTyping()) return; // the page is about to move
  const trouble = xhr.getResponseHeader("Slotwise-Trouble") ?? "unreachable";
  troubles.set(elt.id, detail.successful ? null : trouble);
  if (detail.successful) retrySoon();
  for (const banner of all("[data-trouble]")) {
    banner.hidden = ![...troubles.values()].includes(banner.dataset.trouble);
  }
});

// Forms and menus.

const controls = () => all("form[method=post] :is(input:not([type=hidden]), select > option, textarea)");
const valuesNow = () => JSON.stringify(controls().map((it) => [it.value, it.checked, it.selected]));
const valuesAtFirst = valuesNow();
const holdsTyping = () => root.dataset.method === "POST" || valuesNow() !== valuesAtFirst;

// When the sign-in has ended, a page that holds typing stays, and shows a banner.
document.addEventListener("htmx:beforeOnLoad", (event) => {
  if (event.detail.xhr.status === 401 && holdsTyping()) event.preventDefault();
});

// The server takes equal forms with equal `once` for repeats. A poll must not change it between two
// clicks, and a page that Back restores from memory needs a new one.
let once;
const renewOnce = () => (once = crypto.getRandomValues(new Uint32Array(4)).join("_"));
addEventListener("pageshow", ({ persisted }) => persisted && renewOnce());
renewOnce();

document.addEventListener("formdata", ({ target, formData }) => {
  if (formData.has("once") && !("kept" in target.dataset)) formData.set("once", once);
});

// The second click of a double click may land on the next page, or on Resume where Pause was.
document.addEventListener("click", (event) => {
  const button = event.target.closest("form[method=post] button");
  if (event.detail > 1 && button?.type === "submit") event.preventDefault();
});

document.addEventListener("submit", (event) => {
  const question = event.submitter?.dataset.confirm ?? event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
  // A page that answered a form forgets that form, or Back would ask to send it again.
  else if (root.dataset.method === "POST" && event.target.method === "post") history.replaceState(null, "");
});

// A filter left empty stays out of the address.
document.addEventListener("formdata", ({ target, formData }) => {
  if (!target.matches(".filters")) return;
  for (const [name, value] of [...formData]) if (value === "") formData.delete(name);
});

for (const type of ["click", "focusin"]) {
  document.addEventListener(type, ({ target }) => {
    if (type === "focusin" && target.matches("main")) return;
    for (const menu of all(".menu[open]")) menu.open = menu.contains(target);
  });
}

document.addEventListener("keydown", ({ key }) => {
  const menu = document.querySelector(".menu[open]");
  if (key === "Escape" && menu) {
    menu.open = false;
    menu.querySelector("summary").focus();
  }
});

tellZone();
all(".log").forEach(scrollToEnd);
document.querySelector("[aria-invalid=true]")?.focus();
document.addEventListener("visibilitychange", tick);
setInterval(tick, 250);
