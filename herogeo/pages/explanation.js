const documents = JSON.parse(byId("documents").textContent);
const textPane = byId("text");
const treePane = byId("tree");
const ZOOM_STEP = 1.25;
// These belong to the document in sight. There is a span for each gap and each word of its text.
let current, tree, view, spans;

const spansOf = (node) => spans.slice(2 * tree.first[node] + 1, 2 * tree.after[node]);
const nodeAt = (event) => Number(event.target.closest("[data-node]")?.dataset.node ?? -1);
const colouring = () => document.querySelector("[name=colour]:checked").value;

function show(data) {
  current = data;
  byId("menu").selectedIndex = documents.indexOf(data);
  document.body.classList.toggle("unjudged", !data.sides);
  byId("name").textContent = `${data.id}:`;
  for (const id of ["verdict", "summary", "model", "details"]) byId(id).textContent = data[id] ?? "";
  spans = data.pieces.map((piece) => element("span", "", piece));
  textPane.replaceChildren();
  spans.forEach((span) => span.textContent && textPane.append(span));
  textPane.scrollTop = treePane.scrollTop = 0;
  tree = view = null;
  if (!data.sides) return;
  tree = new Tree(data);
  view = new TreeView(tree, treePane, byId("rows"));
  document.querySelector("h1").style.setProperty("--tone", data.colour);
  for (const [side, { heading, legend, colour, strongest }] of Object.entries(data.sides)) {
    document.body.style.setProperty(`--${side}`, colour);
    byId(side).querySelector("h2").textContent = heading;
    byId(`${side}-legend`).textContent = legend;
    for (const [kind, nodes] of Object.entries(strongest)) byId(side).querySelector(`.${kind}`).replaceChildren(...nodes.map(listed));
  }
  colourText();
  // A short text shows all its passages, and a long one the ways to the strongest.
  const isLong = tree.type.filter((type) => type === EDU).length > 20;
  view.unfoldOnly(isLong ? unfolded.strongest() : tree.type[tree.root] === EDU ? unfolded.all() : unfolded.edus());
  point(-1);
}

/** A row of the lists for and against the verdict. */
function listed(node) {
  const button = tree.paint(element("button", ""), node);
  button.dataset.node = tree.type[node] === WORD ? tree.parent[node] : node;
  button.append(element("span", "quoted", tree.text(node)), element("span", "number", signed(tree.effect[node])));
  return button;
}

function colourText() {
  const coloured = colouring() === "edu" ? EDU : TAG;
  for (const span of spans) {
    span.classList.remove("for", "against");
    delete span.dataset.node;
  }
  tree.type.forEach((type, node) => {
    if (type === coloured) for (const span of spansOf(node)) tree.paint(span, node).dataset.node = node;
  });
}

function mark(node, className) {
  for (const span of textPane.querySelectorAll(`.${className}`)) span.classList.remove(className);
  if (node >= 0) for (const span of spansOf(node)) span.classList.add(className);
}

/** Light up a node in both panes; -1 for none. */
function point(node) {
  if (!view) return;
  mark(node, "pointed");
  view.point(node);
  const told = node >= 0 ? node : view.chosen;
  byId("pointed").textContent =
    told < 0
      ? "Point at the text or the tree to see it in both. Click to go there."
      : `${signed(tree.effect[told])} · ${tree.describe(told)}`;
}

/** Select a node, and bring it into sight in both panes. */
function choose(node) {
  if (node < 0) return;
  view.chosen = node;
  view.scrollTo(node);
  mark(node, "chosen");
  for (const button of all(".list button")) button.ariaCurrent = +button.dataset.node === node;
  point(-1);
  const words = spansOf(node).filter((span) => span.isConnected);
  if (!words.length) return;
  const [first, last, pane] = [words[0], words.at(-1), textPane].map((box) => box.getBoundingClientRect());
  if (first.top < pane.top || last.bottom > pane.bottom) textPane.scrollTop += first.top - pane.top - pane.height / 5;
}

/** Choose a node from the lists or the text, with the phrase structure of its passage open. */
function goTo(node) {
  view.reveal(node);
  view.expand([node, ...tree.ancestors(node)].find((one) => tree.type[one] === EDU) ?? node);
  treePane.scrollTop = view.rowOf.get(node) * view.rowHeight - treePane.clientHeight / 5;
  choose(node);
}

/** The nodes that each of the Unfold buttons leaves open. */
const unfolded = {
  none: () => [],
  edus: () => unfolded.all().filter((node) => tree.type[node] === RELATION),
  all: () => tree.foldable(tree.root),
  strongest() {
    const passages = Object.values(tree.sides).flatMap((side) => side.strongest.edu);
    return [...passages, view.chosen].flatMap((node) => [...tree.ancestors(node)]);
  },
};

/** Unfold or zoom the tree. The chosen part stays in sight in both panes. */
function rearrange(change) {
  view.keepingPlace(change);
  choose(view.chosen);
}

const zoomTo = (zoom) => rearrange(() => view.setZoom(zoom));

function save(step = false) {
  const linked = {
    document: current.id,
    copy: current.copy > 1 ? current.copy : "",
    part: view && view.chosen >= 0 ? view.chosen : "",
    colour: colouring() === "edu" ? "edu" : "",
  };
  remember(linked, { step, extra: view ? { open: [...view.open], zoom: view.zoom } : {} });
}

function restore(place) {
  document.querySelector(`[name=colour][value=${place.colour === "edu" ? "edu" : "word"}]`).checked = true;
  show(documents.find((data) => data.id === place.document && data.copy === Number(place.copy ?? 1)) ?? documents[0]);
  if (!view) return;
  // The file may have been written anew since the place was recorded, so its nodes are checked.
  const exists = (node) => tree.type[node] > WORD;
  const part = Number(place.part);
  if (place.open) {
    view.setZoom(place.zoom);
    view.unfoldOnly(place.open.filter((node) => tree.type[node] > TAG));
    if (exists(part)) choose(part);
  } else if (exists(part)) {
    goTo(part);
  }
}

function onKey(event) {
  const node = view.chosen < 0 ? tree.root : view.shown(view.chosen);
  const move = (rows) => choose(view.rows[Math.max(0, Math.min(view.rows.length - 1, view.rowOf.get(node) + rows))]);
  const page = Math.floor(treePane.clientHeight / view.rowHeight);
  const toggle = () => {
    view.toggle(node);
    choose(node);
  };
  const action = {
    ArrowDown: () => move(view.chosen < 0 ? 0 : 1),
    ArrowUp: () => move(-1),
    PageDown: () => move(page),
    PageUp: () => move(-page),
    Home: () => move(-Infinity),
    End: () => move(Infinity),
    ArrowRight: () => (view.open.has(node) ? move(1) : toggle()),
    ArrowLeft: () => (view.open.has(node) ? toggle() : choose(tree.parent[node])),
    Enter: toggle,
    " ": toggle,
    "+": byId("zoom-in").onclick,
    "=": byId("zoom-in").onclick,
    "-": byId("zoom-out").onclick,
    0: () => zoomTo(1),
  }[event.key];
  if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action();
}

/** Paper has no scrollbar, so it needs every row of the tree. */
function setPrinting(printing) {
  if (!view) return;
  view.printing = printing;
  view.draw();
  if (!printing) choose(view.chosen);
}

for (const area of [textPane, treePane, byId("for"), byId("against")]) {
  area.onmousemove = (event) => view && nodeAt(event) !== view.pointed && point(nodeAt(event));
  area.onmouseleave = () => point(-1);
  area.onclick = (event) => {
    const node = nodeAt(event);
    if (node < 0) return;
    const fromLists = area.matches(".side");
    if (area === treePane) {
      if (event.target.matches(".fold, .pill")) view.toggle(node);
      else if (tree.type[node] === EDU) view.expand(node);
      choose(node);
    } else {
      goTo(node);
    }
    // The step comes before the scrolling, so that on a phone Back returns to the lists.
    save(fromLists);
    if (fromLists) byId("panes").scrollIntoView({ block: "nearest" });
  };
}
treePane.onkeydown = onKey;
// Browsers limit how often a page may write its history, so a held key or a wheel saves when it stops.
treePane.onkeyup = () => save();
let afterWheel;
treePane.onscroll = () => view?.draw();
treePane.onwheel = (event) => {
  if (!event.ctrlKey && !event.metaKey) return;
  event.preventDefault();
  zoomTo(view.zoom * Math.exp(-event.deltaY / 400));
  clearTimeout(afterWheel);
  afterWheel = setTimeout(save, 200);
};
new ResizeObserver(() => view?.draw()).observe(treePane);
for (const [name, nodes] of Object.entries(unfolded)) byId(`unfold-${name}`).onclick = () => rearrange(() => view.unfoldOnly(nodes()));
for (const radio of all("[name=colour]")) radio.onchange = colourText;
for (const tools of all(".tools")) tools.onclick = () => save();
byId("zoom-in").onclick = () => zoomTo(view.zoom * ZOOM_STEP);
byId("zoom-out").onclick = () => zoomTo(view.zoom / ZOOM_STEP);
byId("menu").onchange = () => {
  show(documents[byId("menu").selectedIndex]);
  save(true);
  scrollTo(0, 0);
};
onbeforeprint = () => setPrinting(true);
onafterprint = () => setPrinting(false);
restoreWith((place) => {
  restore(place);
  save();
});
