// Follows a run, and loads its outcome when it ends.

const run = document.querySelector("#run");
const [bar, task, clock] = ["progress", "#task", "#clock"].map((each) => run.querySelector(each));

// A reload would cut off the request to cancel, which loads the outcome itself.
let cancelling = false;
run.querySelector("form").addEventListener("submit", () => (cancelling = true));

function say(words) {
  if (task.textContent !== words) task.textContent = words;
}

function show({ stage, task: words, share, seconds }) {
  run.querySelectorAll(".stages li").forEach((item, at) => {
    item.ariaCurrent = at === stage ? "step" : null;
    item.querySelector(".state").textContent = at < stage ? "✓ Done" : at === stage ? "Under way" : "";
  });
  if (share === null) bar.removeAttribute("value");
  else bar.value = share;
  say(words);
  clock.textContent = `${share === null ? "" : `${Math.floor(100 * share)}% · `}${seconds} s`;
}

async function follow() {
  try {
    const response = await fetch(run.dataset.address);
    const now = response.ok ? await response.json() : { active: false };
    if (cancelling) return;
    if (!now.active) return location.reload();
    show(now);
  } catch {
    bar.value = 0;
    clock.textContent = "";
    say("The program has stopped. Start it again, and open this study: nothing is lost.");
  }
  setTimeout(follow, 200);
}

show(JSON.parse(run.dataset.now));
follow();
