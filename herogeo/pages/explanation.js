const documents = JSON.parse(byId("documents").textContent);
const [textPane, treePane] = [byId("text"), byId("tree")];
const ZOOM_STEP = 1.25;
let tree, view, spans; // of the document in sight; there is a span for each gap and each word

const spansOf = (node) => spans.slice(2 * tree.first[node] + 1, 2 * tree.after[node]);
const nodeAt = (event) => Number(event.target.closest("[data-node]")?.dataset.node ?? -1);

function show(data) {
  const judged = data.status === "ok";
  document.body.classList.toggle("unjudged", !judged);
  byId("name").textContent = `${data.id}:`;
  byId("verdict").textContent = data.verdict ?? `no verdict (${data.status})`;
  for (const id of ["account", "toward", "against"]) byId(id).textContent = data[id] ?? "";
  spans = data.pieces.map((piece) => element("span", "", piece));
  textPane.replaceChildren();
  spans.forEach((span) => textPane.append(span));
  textPane.scrollTop = treePane.scrollTop = 0;
  tree = view = null;
  if (!judged) return;
  tree = new Tree(data);
  view = new TreeView(tree, treePane, byId("rows"));
  for (const [kind, nodes] of Object.entries(data.strongest)) byId(`top-${kind}`).replaceChildren(...nodes.map(listed));
  colourText();
  // A short text shows all its EDUs, and a long one the ways to the strongest.
  if (tree.type.filter((type) => type === EDU).length > 20) unfold.strongest();
  else if (tree.type[tree.root] === EDU) unfold.all();
  else unfold.edus();
  point(-1);
}

function listed(node) {
  const button = element("button", "");
  button.dataset.node = tree.type[node] === WORD ? tree.parent[node] : node;
  const bar = tree.paint(element("span", "bar"), node);
  button.append(element("span", "clip", tree.excerpt(node)), bar, element("span", "number", signed(tree.effect[node])));
  return button;
}

function colourText() {
  const coloured = document.querySelector("[name=colour]:checked").value === "edu" ? EDU : TAG;
  for (const span of spans) {
    span.classList.remove("up", "down");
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
      : `${signed(tree.effect[told])} · ${tree.label[told]} at depth ${tree.depth[told]} · ${tree.excerpt(told)}`;
}

/** Select a node, and bring it into sight in both panes. */
function choose(node) {
  if (node < 0) return;
  view.chosen = node;
  view.reveal(node);
  mark(node, "chosen");
  point(-1);
  const [word, pane] = [spansOf(node)[0], textPane].map((box) => box.getBoundingClientRect());
  if (word.top < pane.top || word.bottom > pane.bottom) textPane.scrollTop += word.top - pane.top - pane.height / 3;
}

const unfold = {
  none: () => view.unfold(() => false),
  edus: () => view.unfold((node) => tree.type[node] === RELATION),
  all: () => view.unfold(() => true),
  strongest() {
    const ways = new Set(tree.strongest.edu.flatMap((node) => [...tree.ancestors(node)]));
    view.unfold((node) => ways.has(node));
    choose(tree.strongest.edu[0]);
  },
};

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
    0: () => view.setZoom(1),
  }[event.key];
  if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action();
}

for (const area of [textPane, treePane, document.querySelector(".lists")]) {
  area.onmousemove = (event) => view && nodeAt(event) !== view.pointed && point(nodeAt(event));
  area.onmouseleave = () => point(-1);
  area.onclick = (event) => {
    const node = nodeAt(event);
    if (event.target.matches(".fold, .pill")) view.toggle(node);
    choose(node);
  };
}
treePane.onkeydown = onKey;
treePane.onscroll = () => view?.draw();
treePane.onwheel = (event) => {
  if (!event.ctrlKey && !event.metaKey) return;
  event.preventDefault();
  view.setZoom(view.zoom * Math.exp(-event.deltaY / 400), event.clientY - treePane.getBoundingClientRect().top);
};
new ResizeObserver(() => view?.draw()).observe(treePane);
for (const [name, action] of Object.entries(unfold)) byId(`unfold-${name}`).onclick = action;
for (const radio of document.querySelectorAll("[name=colour]")) radio.onchange = colourText;
byId("zoom-in").onclick = () => view.setZoom(view.zoom * ZOOM_STEP);
byId("zoom-out").onclick = () => view.setZoom(view.zoom / ZOOM_STEP);
byId("menu").onchange = () => show(documents[byId("menu").selectedIndex]);
byId("menu").onchange();
