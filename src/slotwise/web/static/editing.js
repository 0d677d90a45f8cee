// The forms that edit the set-up: variants, zones, rows, and lists to pick from.
"use strict";

(() => {
  const form = document.getElementById("editor");
  if (!form) return;
  const valueOf = (name) => form.elements.namedItem(name)?.value.trim() ?? "";

  function showVariants() {
    for (const cell of form.querySelectorAll("[data-only]")) {
      const [name, ...values] = cell.dataset.only.split(" ");
      cell.hidden = !values.includes(valueOf(name));
    }
  }

  function showZones() {
    for (const place of form.querySelectorAll("[data-zone-from]")) {
      const value = valueOf(place.dataset.zoneFrom);
      place.textContent = new Map(Object.entries(JSON.parse(place.dataset.zones))).get(value) ?? value;
    }
  }

  // Move the neighbouring row rather than this one, so that the pressed button keeps the focus.
  const rowActions = {
    add(_row, field) {
      const list = field.querySelector("ol");
      list.append(field.querySelector("template").content.cloneNode(true));
      list.lastElementChild.querySelector("input").focus();
    },
    remove(row, field) {
      const neighbour = row.nextElementSibling ?? row.previousElementSibling;
      (neighbour?.querySelector("[data-row=remove]") ?? field.querySelector("[data-row=add]")).focus();
      row.remove();
    },
    up: (row) => row.previousElementSibling && row.after(row.previousElementSibling),
    down: (row) => row.nextElementSibling && row.before(row.nextElementSibling),
  };

  form.addEventListener("click", ({ target }) => {
    const button = target.closest("[data-row]");
    if (button) rowActions[button.dataset.row](button.closest("li"), button.closest(".rows"));
  });

  // A short list is searched by the browser, and a long one by the server.
  async function lookUp(list, search = "") {
    const what = list.dataset.lookup;
    const note = document.getElementById(`${list.id}-note`);
    const query = { what, search, site: valueOf("site"), environment: valueOf("environment") };
    if (what === "outputs" || what === "parameters") query.flow = form.elements.flow?.value ?? "";
    if (!query.site || (!["tasks", "work"].includes(what) && !query.environment)) return;
    const address = `${form.dataset.choices}?${new URLSearchParams(query)}`;
    if (list.dataset.asked === address) return;
    list.dataset.asked = address;
    const found = await fetch(address)
      .then((reply) => reply.json())
      .catch(() => ({ options: [], note: "The list cannot be had just now. You can still type it." }));
    if (list.dataset.asked !== address) return;
    list.replaceChildren(...found.options.map(([value, label]) => new Option(label, value)));
    if (!search) list.dataset.long = found.has_more ? "yes" : "";
    note.textContent = found.note;
  }

  const lookUpAll = () => form.querySelectorAll("[data-lookup]").forEach((list) => lookUp(list));

  let typing;
  form.addEventListener("input", ({ target }) => {
    clearTimeout(typing);
    if (target.list?.dataset.long) typing = setTimeout(() => lookUp(target.list, target.value), 200);
  });

  form.addEventListener("focusin", ({ target }) => {
    if (target.list?.dataset.long) lookUp(target.list, target.value);
  });

  form.addEventListener("change", ({ target }) => {
    showVariants();
    showZones();
    if (["site", "environment", "flow"].includes(target.name)) lookUpAll();
  });

  showVariants();
  lookUpAll();
})();
