function filterPlots() {
  const sought = byId("search").value.trim().toLowerCase();
  for (const plot of document.querySelectorAll("figure")) {
    const wanted = plot.classList.contains("found") || !byId("only-found").checked;
    plot.hidden = !(wanted && plot.dataset.measure.toLowerCase().includes(sought));
  }
  for (const family of document.querySelectorAll(".family")) {
    family.hidden = !family.querySelector("figure:not([hidden])");
  }
  byId("nothing").hidden = Boolean(document.querySelector("figure:not([hidden])"));
}

byId("search").oninput = byId("only-found").onchange = () => {
  filterPlots();
  document.querySelector(".key").scrollIntoView();
};

// A link from the table must not lead to a plot that is filtered out.
document.querySelector("table").onclick = (event) => {
  if (!event.target.hash) return;
  event.preventDefault(); // in a notebook's frame, the link would load the notebook
  byId("search").value = "";
  byId("only-found").checked = false;
  filterPlots();
  location.hash = event.target.hash;
  document.querySelector(event.target.hash).scrollIntoView();
};

for (const box of document.querySelectorAll("[data-shows]")) {
  box.onchange = () => {
    for (const point of document.querySelectorAll(`[data-class="${box.dataset.shows}"]`)) {
      point.classList.toggle("off", !box.checked);
    }
  };
}
