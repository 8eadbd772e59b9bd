// The list of runs: ticking two, opening one, and the jobs that are running.

const ticked = () => [...document.querySelectorAll("#runs input:checked")];

function countTicks() {
  if (byId("compare")) byId("compare").disabled = ticked().length !== 2;
}
addEventListener("pageshow", countTicks);
countTicks();

byId("runs")?.addEventListener("click", ({ target }) => {
  const isChoosingText = !getSelection().isCollapsed;
  if (target.closest("a, label, thead") || isChoosingText) countTicks();
  else target.closest("tr")?.querySelector("a").click();
});

for (const select of document.querySelectorAll("#filters select")) {
  select.addEventListener("change", () => select.form.submit());
}
// Back must show the filters of its address, and not those that were chosen to leave it.
addEventListener("pageshow", () => byId("filters").reset());
