// Forms that ask change the page in place. Forms that act show a refusal where it arose.
import { IN_PLACE, load } from "./pages.js";

export const UNREACHABLE = { message: "The service cannot be reached. Try again." };

export function finish(form, answer, message) {
  if (answer.location) {
    if (message) sessionStorage.setItem("message", message);
    location.assign(answer.location);
    return;
  }
  const refusal = document.createElement("p");
  Object.assign(refusal, { className: "notice bad refusal", role: "alert" });
  refusal.textContent = answer.message;
  form.querySelector(".refusal")?.remove();
  form.append(refusal);
  form.ariaBusy = null;
  refusal.scrollIntoView({ block: "nearest" });
}

function valuesOf(form) {
  const included = document.getElementById(form.dataset.include);
  const pairs = [included, form].flatMap((one) => (one ? [...new FormData(one)] : []));
  return new URLSearchParams(pairs.filter(([, value]) => value !== ""));
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if ("native" in form.dataset) return;
  event.preventDefault();
  const action = form.getAttribute("action");
  if (form.method === "get") return load(`${action}?${valuesOf(form)}`);
  if (form.ariaBusy || (form.dataset.confirm && !confirm(form.dataset.confirm))) return;
  form.ariaBusy = "true";
  const sent = fetch(action, { method: "POST", headers: IN_PLACE, body: valuesOf(form) });
  const answer = await sent.then((response) => response.json()).catch(() => UNREACHABLE);
  finish(form, answer, form.dataset.done);
});

document.addEventListener("change", ({ target }) => {
  if (target.form && "eager" in target.form.dataset && !target.matches("[type=text]")) {
    target.form.requestSubmit();
  }
});

// The back button can bring a page back as it was left.
addEventListener("pageshow", (event) => event.persisted && location.reload());
