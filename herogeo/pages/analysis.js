const rows = all("tbody tr");
const cards = all(".measure");
const headings = all("th");
// The column that the table is sorted by, with a minus sign if reversed; and the measure that was chosen.
let sort = "";
let chosen = "";

function filter() {
  const words = byId("search").value.toLowerCase().split(/\s+/);
  for (const item of [...rows, ...cards]) {
    const wanted = item.classList.contains("found") || !byId("only-found").checked;
    item.hidden = !(wanted && words.every((word) => item.dataset.sought.includes(word)));
  }
  for (const family of all(".family")) family.hidden = !family.querySelector(".measure:not([hidden])");
  const shown = rows.filter((row) => !row.hidden).length;
  byId("count").textContent = shown < rows.length ? `${shown} of ${rows.length}` : rows.length;
  byId("nothing").hidden = shown > 0;
}

/** Cells are sorted by `data-order`, which puts the most telling first. A missing number goes last. */
function sortTable() {
  const sign = sort.startsWith("-") ? -1 : 1;
  const column = headings.findIndex((heading) => heading.dataset.key === sort.replace("-", ""));
  const order = (row) => row.cells[column].dataset.order;
  const byText = (a, b) => sign * order(a).localeCompare(order(b));
  const byNumber = (a, b) => isNaN(order(a)) - isNaN(order(b)) || sign * (order(a) - order(b)) || 0;
  const sorted = column < 0 ? rows : rows.toSorted(headings[column].matches(".number") ? byNumber : byText);
  document.querySelector("tbody").append(...sorted);
  headings.forEach((heading, place) => {
    const largestFirst = ["mean", "other", "d"].includes(heading.dataset.key) === sign > 0;
    heading.ariaSort = place !== column ? null : largestFirst ? "descending" : "ascending";
  });
}

function update() {
  filter();
  sortTable();
  for (const card of cards) card.classList.toggle("chosen", card.dataset.measure === chosen);
  for (const box of all("[data-shows]")) byId(`points-${box.dataset.shows}`).style.display = box.checked ? "" : "none";
}

function save(step = false) {
  const hide = all("[data-shows]:not(:checked)").map((box) => box.dataset.shows).join(".");
  const found = byId("only-found").checked ? "only" : "";
  remember({ search: byId("search").value, found, sort, hide, measure: chosen }, { step });
}

function change(step = false) {
  update();
  save(step);
}

function download(name, svg) {
  const source = new XMLSerializer().serializeToString(svg);
  const href = `data:image/svg+xml;charset=utf-8,${encodeURIComponent(source)}`;
  Object.assign(document.createElement("a"), { href, download: name }).click();
}

byId("search").oninput = byId("only-found").onchange = () => {
  chosen = "";
  change();
  document.querySelector(".scrolls").scrollTop = 0;
  byId("tests").scrollIntoView({ block: "nearest" });
};
for (const heading of headings) {
  heading.onclick = () => {
    sort = sort === heading.dataset.key ? `-${sort}` : heading.dataset.key;
    change();
  };
}
for (const link of all("tbody a")) {
  link.onclick = (event) => {
    event.preventDefault(); // in a notebook's frame, the link would load the notebook
    chosen = new URLSearchParams(link.hash.slice(1)).get("measure");
    change(true);
    document.querySelector(".chosen").scrollIntoView();
  };
}
for (const box of all("[data-shows]")) box.onchange = () => change();
for (const button of all(".save")) button.onclick = () => download(button.dataset.file, button.closest("figure").querySelector("svg"));

// Each point of the embeddings tells its document's id.
JSON.parse(byId("ids").textContent).forEach((ids, number) => {
  all(`#points-${number} use`).forEach((point, place) => {
    point.appendChild(document.createElementNS(point.namespaceURI, "title")).textContent = ids[place];
  });
});

restoreWith((place) => {
  byId("search").value = place.search ?? "";
  byId("only-found").checked = place.found === "only";
  for (const box of all("[data-shows]")) box.checked = !place.hide?.split(".").includes(box.dataset.shows);
  sort = place.sort ?? "";
  chosen = place.measure ?? "";
  update();
  document.querySelector(".chosen")?.scrollIntoView();
});
