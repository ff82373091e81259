// Dropping or choosing a file. It is sent as it is, with XMLHttpRequest since that reports progress.
import { UNREACHABLE, finish } from "./forms.js";
import { IN_PLACE } from "./pages.js";

const zone = () => document.querySelector("form[data-upload]");

function upload(form, file) {
  if (!file || form.ariaBusy) return;
  const limit = Number(form.dataset.upload);
  if (file.size > limit) {
    const message = `The file is over the limit of ${limit.toLocaleString("en")} bytes. Split it.`;
    return finish(form, { message });
  }
  const request = new XMLHttpRequest();
  const query = new URLSearchParams({ kind: form.elements.kind.value, name: file.name });
  request.open("POST", `${form.getAttribute("action")}?${query}`);
  for (const header of Object.entries(IN_PLACE)) request.setRequestHeader(...header);
  request.responseType = "json";
  request.upload.onprogress = ({ loaded, total }) => {
    form.querySelector("progress").value = loaded / (total || 1);
  };
  request.onloadend = () => finish(form, request.response ?? UNREACHABLE);
  form.ariaBusy = "true";
  request.send(file);
}

document.addEventListener("change", ({ target }) => {
  if (!target.matches("form[data-upload] [type=file]")) return;
  upload(target.form, target.files[0]);
  target.value = "";
});

for (const name of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(name, (event) => {
    if (!zone() || !event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    zone().classList.toggle("dragging", name === "dragover");
    if (name === "drop") upload(zone(), event.dataTransfer.files[0]);
  });
}
