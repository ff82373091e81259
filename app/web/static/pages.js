// Changing the page in place, which keeps the focus, the scroll position and open sections.
import { drawCharts } from "./charts.js";

export const IN_PLACE = { "x-in-place": "true" };

const RETRY_MILLISECONDS = 3000;
const TYPED = ["value", "checked", "selected"];

let timer, loading;

export function start() {
  const message = sessionStorage.getItem("message");
  sessionStorage.removeItem("message");
  if (message) announce(message);
  settle();
}

export function announce(message) {
  const toast = Object.assign(document.createElement("p"), { textContent: message });
  document.getElementById("toasts").replaceChildren(toast);
  setTimeout(() => toast.remove(), 4000);
}

function settle() {
  const { address, refresh } = document.querySelector("main").dataset;
  if (address) history.replaceState(null, "", address);
  drawCharts();
  if (refresh) refreshIn(Number(refresh));
}

function refreshIn(milliseconds) {
  timer = setTimeout(() => {
    if (document.hidden) refreshIn(500);
    else load(location.href, { isRefresh: true });
  }, milliseconds);
}

export async function load(address, { isRefresh = false } = {}) {
  clearTimeout(timer);
  loading?.abort();
  const { signal } = (loading = new AbortController());
  const main = document.querySelector("main");
  const offline = document.getElementById("offline");
  if (!isRefresh) main.ariaBusy = "true";
  let response, text;
  try {
    response = await fetch(address, { headers: IN_PLACE, signal });
    text = await response.text();
  } catch {
    if (signal.aborted) return;
  }
  offline.hidden = text !== undefined && response.status !== 503;
  if (!offline.hidden) {
    timer = setTimeout(() => load(address, { isRefresh }), RETRY_MILLISECONDS);
    return;
  }
  if (!response.ok) return location.assign(address); // for the sign-in or the error's own page
  if (!isRefresh && new URL(address, location).href !== location.href) {
    history.pushState(null, "", address);
  }
  const page = new DOMParser().parseFromString(text, "text/html");
  document.title = page.title;
  Idiomorph.morph(main, page.querySelector("main"), {
    callbacks: {
      beforeNodeRemoved: (node) => !(isRefresh && node.matches?.(".refusal")),
      beforeAttributeUpdated: (name, element, change) =>
        !(element.matches("canvas") && ["width", "height", "style"].includes(name)) &&
        !(name === "open" && (isRefresh || change === "remove")) &&
        !(isRefresh && TYPED.includes(name) && element.matches("input, option, textarea")),
    },
  });
  settle();
}

document.addEventListener("click", async (event) => {
  const link = event.target.closest("a[data-in-place]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const { href, dataset: { inPlace: target } } = link;
  await load(href);
  if (target) document.getElementById(target)?.focus();
});

addEventListener("popstate", () => location.hash || location.reload());
