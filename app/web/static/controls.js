// Small behaviours: the theme, copying, suggestions, and fields that depend on another.
import { drawCharts } from "./charts.js";
import { IN_PLACE, announce } from "./pages.js";

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
prefersDark.addEventListener("change", () => drawCharts({ anew: true }));

function switchTheme() {
  const root = document.documentElement;
  const usual = prefersDark.matches ? "dark" : "light";
  root.dataset.theme = (root.dataset.theme || usual) === "dark" ? "light" : "dark";
  // Going back to the system's theme also goes back to following it.
  if (root.dataset.theme === usual) root.dataset.theme = "";
  localStorage.setItem("theme", root.dataset.theme);
  drawCharts({ anew: true });
}

async function copy(source) {
  if (navigator.clipboard) {
    await navigator.clipboard.writeText(source.textContent);
    announce("Copied");
  } else {
    getSelection().selectAllChildren(source); // pages on plain HTTP have no clipboard
    announce("Selected, ready for you to copy");
  }
}

document.addEventListener("click", ({ target }) => {
  if (target.closest("[data-switch-theme]")) switchTheme();
  const copying = target.closest("[data-copy]");
  if (copying) copy(document.getElementById(copying.dataset.copy));
});

let pause;
document.addEventListener("input", ({ target, inputType }) => {
  if (!target.dataset.suggest) return;
  clearTimeout(pause);
  if (!inputType || inputType === "insertReplacementText") return target.form.requestSubmit();
  pause = setTimeout(async () => {
    const address = `${target.dataset.suggest}&search=${encodeURIComponent(target.value)}`;
    const response = await fetch(address, { headers: IN_PLACE });
    const found = response.ok ? await response.json() : [];
    target.list.replaceChildren(...found.map(([id, title]) => new Option(title ?? "", id)));
  }, 200);
});

// A fieldset with data-when="name=value" counts only while its form has that value.
function applyConditions() {
  for (const fieldset of document.querySelectorAll("fieldset[data-when]")) {
    const [name, value] = fieldset.dataset.when.split("=");
    fieldset.disabled = !new FormData(fieldset.form).getAll(name).includes(value);
  }
}
document.addEventListener("change", applyConditions);
addEventListener("pageshow", applyConditions);

document.addEventListener("keydown", (event) => {
  const field = document.querySelector("[aria-keyshortcuts='/']");
  if (event.key !== "/" || !field || event.target.matches("input, select, textarea")) return;
  event.preventDefault();
  field.select();
  field.focus();
});
