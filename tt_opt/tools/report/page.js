// A line's data-at lists the source lines that it comes from, innermost call first.
document.addEventListener("click", (event) => {
  const clicked = event.target.closest("[data-at]");
  if (!clicked) return;
  for (const line of document.querySelectorAll(".linked")) line.classList.remove("linked");
  const places = clicked.dataset.at.split(" ");
  const lines = [...document.querySelectorAll(`[data-at~="${places[0]}"]`)];
  for (const caller of places.slice(1)) lines.push(...document.querySelectorAll(`#source [data-at="${caller}"]`));
  for (const line of lines) line.classList.add("linked");
  for (const pane of document.querySelectorAll(".pane")) {
    const first = lines.find((line) => pane.contains(line) && !line.closest("details:not([open])"));
    if (first && !pane.contains(clicked)) pane.scrollTop = first.offsetTop - pane.clientHeight / 3;
  }
});
