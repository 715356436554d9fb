// Keys, the theme and printing. Every page also works without this file.

const root = document.documentElement;
if (localStorage.theme) root.dataset.theme = localStorage.theme;

const keysAreOn = () => localStorage.keys !== "off";
const isTyping = (element) => element.matches("textarea, select, input:not([type=checkbox])");

function moveThroughRows(step) {
  const rows = [...document.querySelectorAll("[data-row]")];
  const current = rows.indexOf(document.activeElement.closest("[data-row]"));
  rows[Math.max(current + step, 0)]?.querySelector("a").focus();
}

// A key that belongs to a row works only in the row that has the focus.
function controlFor(key) {
  const row = document.activeElement.closest("[data-row]");
  const controls = [...document.querySelectorAll("[data-key]")];
  return controls.find((each) => each.dataset.key === key && [null, row].includes(each.closest("[data-row]")));
}

document.addEventListener("keydown", (event) => {
  const { target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
  if (isTyping(target)) {
    if (event.key === "Escape" || (event.key === "Enter" && "enterLeaves" in target.dataset)) target.blur();
    return;
  }
  if (!keysAreOn()) return;
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  if (key === "j" || key === "k") return moveThroughRows(key === "j" ? 1 : -1);
  const control = controlFor(key);
  // A key that is held down must not judge one case after another.
  if (!control || event.repeat) return;
  event.preventDefault();
  if (isTyping(control)) control.focus();
  else control.click();
});

// A second press, before the next page has come, must not send the form again.
let isSending = false;
document.addEventListener("submit", (event) => {
  if (event.target.method !== "post") return;
  if (isSending) event.preventDefault();
  isSending = true;
  sessionStorage.nextRow = event.target.closest("[data-row]")?.nextElementSibling?.querySelector("a").href ?? "";
});
window.addEventListener("pageshow", () => (isSending = false));

document.addEventListener("DOMContentLoaded", () => {
  const on = (id, type, listener) => document.getElementById(id)?.addEventListener(type, listener);
  on("print", "click", () => window.print());
  on("keys-on", "change", (event) => (localStorage.keys = event.target.checked ? "on" : "off"));
  on("open-help", "click", () => {
    document.getElementById("keys-on").checked = keysAreOn();
    document.getElementById("help").showModal();
  });
  on("theme", "click", () => {
    const preferred = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    root.dataset.theme = localStorage.theme = (root.dataset.theme ?? preferred) === "dark" ? "light" : "dark";
  });
  // After a verdict in the list, the row that followed it gets the focus, wherever it now is.
  [...document.querySelectorAll(".cases .subject a")].find((each) => each.href === sessionStorage.nextRow)?.focus();
  sessionStorage.nextRow = "";
});
