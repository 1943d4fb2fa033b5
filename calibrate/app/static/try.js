// Asks for a new answer whenever a field changes. One request is in flight, for the latest fields.

const [form, answer, said] = ["#trial", "#answer", "#said"].map((each) => document.querySelector(each));
const PAUSE_IN_TYPING_MS = 150;
let [asking, timer] = [false, 0];

const fields = () => new URLSearchParams(new FormData(form)).toString();

function show(html) {
  const wasOpen = answer.querySelector("#numbers")?.open;
  const focused = answer.contains(document.activeElement) && document.activeElement.id;
  // The server has escaped every text in it.
  const page = new DOMParser().parseFromString(html, "text/html");
  answer.replaceChildren(...(page.querySelector("main") ?? page.body).childNodes);
  if (wasOpen) answer.querySelector("#numbers")?.setAttribute("open", "");
  if (focused) document.getElementById(focused)?.focus();
}

function showFault(words) {
  answer.replaceChildren(Object.assign(document.createElement("p"), { className: "card", role: "alert", textContent: words }));
}

async function ask() {
  if (asking) return;
  asking = true;
  try {
    let [sent, html] = [];
    while (sent !== fields()) {
      sent = fields();
      html = await (await fetch(form.dataset.address, { method: "POST", body: new URLSearchParams(sent) })).text();
    }
    // A browser sends a number that it cannot read as an empty field.
    const unread = [...form.elements].find((field) => field.validity.badInput);
    if (unread) showFault(`${unread.labels[0].textContent}: give a number, in digits.`);
    else show(html);
  } catch {
    showFault("The program has stopped. Start it again, and reload this page: nothing is lost.");
  }
  asking = false;
  answer.ariaBusy = "false";
  said.textContent = "The answer is up to date.";
}

function changed(event) {
  answer.ariaBusy = "true";
  said.textContent = "";
  clearTimeout(timer);
  timer = setTimeout(ask, event?.target.type === "number" ? PAUSE_IN_TYPING_MS : 0);
}

form.addEventListener("input", changed);
// Enter in a field must not write to the plan.
form.addEventListener("submit", (event) => event.preventDefault());
form.querySelector("#keep")?.addEventListener("click", () => form.reportValidity() && form.submit());
answer.addEventListener("click", ({ target }) => {
  if (!target.dataset.switch) return;
  const names = JSON.parse(target.dataset.switch);
  form.querySelectorAll("[name=apply]").forEach((box) => (box.checked = names.includes(box.value)));
  changed();
});
changed();
