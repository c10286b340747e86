// The page reads well without this script. It adds the filters, the keys and the copy buttons.
"use strict";

const form = document.getElementById("filters");
const entries = [...document.querySelectorAll(".entry")];
const searchable = new Map();

function textOf(entry) {
  if (!searchable.has(entry)) {
    const parts = entry.querySelectorAll("summary, .callout, .stages, ul, .diff figcaption");
    searchable.set(entry, [...parts].map((part) => part.textContent).join(" ").toLowerCase());
  }
  return searchable.get(entry);
}

function filter() {
  const { words, state, folder, fresh, clear, shown } = form.elements;
  const wanted = words.value.toLowerCase().split(/\s+/).filter(Boolean);
  const counts = new Map();
  for (const entry of entries) {
    const passesTheRest =
      ["", entry.dataset.folder].includes(folder.value) &&
      (!fresh.checked || "new" in entry.dataset) &&
      wanted.every((word) => textOf(entry).includes(word));
    counts.set(entry.dataset.state, (counts.get(entry.dataset.state) ?? 0) + passesTheRest);
    entry.hidden = !(passesTheRest && ["", entry.dataset.state].includes(state.value));
  }
  for (const option of state.querySelectorAll("[data-label]")) {
    option.textContent = `${option.dataset.label} (${counts.get(option.value)})`;
  }
  clear.hidden = !(words.value || state.value || folder.value || fresh.checked);
  shown.value = `${visible().length} of ${entries.length}`;
}

function visible() {
  return entries.filter((entry) => !entry.hidden);
}

function move(step) {
  const shown = visible();
  const at = shown.indexOf(document.activeElement.closest(".entry"));
  shown[Math.max(0, at + step)]?.querySelector("summary").focus({ preventScroll: true });
  keepInSight();
}

// The bar of filters lies over the top of the list, and its height depends on the window's width.
function makeRoom() {
  document.documentElement.style.setProperty("--filters", `${form.offsetHeight + 8}px`);
}

function keepInSight() {
  makeRoom();
  if (document.activeElement.closest(".entry")) document.activeElement.scrollIntoView({ block: "nearest" });
}

function showAll() {
  showOnly();
  keepInSight();
}

function showOnly(state = "", folder = "") {
  form.reset();
  form.elements.state.value = state;
  form.elements.folder.value = folder;
  filter();
}

async function copy(button) {
  const code = button.previousElementSibling;
  getSelection().selectAllChildren(code);
  try {
    await navigator.clipboard.writeText(code.textContent);
    button.textContent = "Copied";
  } catch {
    button.textContent = "Selected"; // The browser keeps this page from the clipboard.
  }
  setTimeout(() => (button.textContent = "Copy"), 2000);
}

function onClick({ target }) {
  const { showState, showFolder } = target.dataset;
  if (showState || showFolder) {
    showOnly(showState, showFolder);
    document.getElementById("list").scrollIntoView();
    visible()[0]?.querySelector("summary").focus({ preventScroll: true });
    keepInSight();
  } else if (target.name === "clear") {
    showAll();
    form.elements.words.focus();
  } else if (target.matches(".copy")) {
    copy(target);
  }
}

function onKey(event) {
  const isTyping = event.target.matches("input[type=search]");
  const actions = isTyping
    ? { Escape: showAll, Enter: () => move(1) }
    : { Escape: showAll, "/": () => form.elements.words.focus(), j: () => move(1), k: () => move(-1) };
  if (actions[event.key] && !(event.ctrlKey || event.metaKey || event.altKey)) {
    event.preventDefault();
    actions[event.key]();
  }
}

for (const element of document.querySelectorAll(".scripted")) element.hidden = false;
document.addEventListener("click", onClick);
if (form) {
  form.addEventListener("input", filter);
  form.addEventListener("submit", (event) => event.preventDefault());
  document.addEventListener("keydown", onKey);
  // A row that opens at the bottom of the window would show nothing of its body.
  for (const entry of entries) {
    entry.addEventListener("toggle", () => {
      if (entry.open && entry.contains(document.activeElement)) entry.scrollIntoView({ block: "nearest" });
    });
  }
  // After Back, the browser fills the controls in again only once this script has run.
  addEventListener("pageshow", () => setTimeout(filter));
  new ResizeObserver(makeRoom).observe(form);
  filter();
}
