// Buttons that post to the API, and forms that show a preview first.

import { parse, refreshIn } from "./live.js";

const answer = document.getElementById("answer");
const preview = document.getElementById("preview");

// Text, with the commands that it suggests set as code.
function prose(line) {
  const code = (textContent) => Object.assign(document.createElement("code"), { textContent });
  const paragraph = document.createElement("p");
  paragraph.append(...line.split(/`(orca [^`]+)`/).map((piece, n) => (n % 2 ? code(piece) : piece)));
  return paragraph;
}

function tell(lines, isError = false) {
  answer.hidden = false;
  answer.classList.toggle("alarm", isError);
  answer.firstElementChild.replaceChildren(...lines.map(prose));
}

// Gives the response to `use`. A second press while the first is on its way does nothing.
async function post(control, address, body, use) {
  if (control.ariaBusy) return;
  control.ariaBusy = "true";
  answer.hidden = true;
  try {
    const headers = { "content-type": "application/json" };
    const response = await fetch(location.origin + address, { method: "POST", headers, body });
    if (response.ok) await use(response);
    else {
      preview.close();
      tell([await errorIn(response)], true);
    }
  } catch {
    preview.close();
    tell(["orca didn't answer. Check whether this took effect before you try it again."], true);
  } finally {
    control.ariaBusy = null;
    refreshIn(0);
  }
}

async function errorIn(response) {
  if (response.headers.get("content-type")?.includes("json")) return (await response.json()).error;
  return parse(await response.text()).getElementById("error")?.textContent ?? `orca answered ${response.status}.`;
}

function act(button) {
  const { post: address, body, ask, opens } = button.dataset;
  if (ask && !confirm(ask)) return;
  post(button, address, body ?? "{}", async (response) => {
    const { id, lines, holds } = await response.json();
    preview.close();
    if (!opens) return tell([...lines, ...holds]);
    sessionStorage.setItem("holds", JSON.stringify(holds));
    location.assign(opens + id);
  });
}

function showPreview(form) {
  const fields = [...form.querySelectorAll("input")];
  const body = Object.fromEntries(fields.map((it) => [it.name, it.type === "checkbox" ? it.checked : it.value]));
  post(form.querySelector("button"), form.dataset.preview, JSON.stringify(body), async (response) => {
    preview.replaceChildren(...parse(await response.text()).body.childNodes);
    preview.showModal();
  });
}

export function startActions() {
  const holds = JSON.parse(sessionStorage.getItem("holds") ?? "[]");
  sessionStorage.removeItem("holds");
  if (holds.length) tell(holds);
  document.addEventListener("click", ({ target }) => {
    if (target.matches("[data-post]")) act(target);
    if (target.matches("#preview [data-dismiss]")) preview.close();
    if (target.matches("#answer [data-dismiss]")) answer.hidden = true;
  });
  document.addEventListener("submit", (event) => {
    if (!event.target.dataset.preview) return;
    event.preventDefault();
    showPreview(event.target);
  });
}
