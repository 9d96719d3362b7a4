// Nodes are numbered in post-order, as in Python. Nothing here recurses, and users' text is set only as text.
const [WORD, TAG, PHRASE, EDU, RELATION] = [0, 1, 2, 3, 4];
const glossary = JSON.parse(byId("glossary").textContent);

function element(tag, className, text = "") {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

const signed = (effect) => (effect < 0 ? "−" : "+") + Math.abs(effect).toFixed(3);

/** One document's arrays, with what follows from them. A tag stands for its word too. */
class Tree {
  constructor(data) {
    Object.assign(this, data);
    this.root = data.parent.length - 1;
    this.children = data.parent.map(() => []);
    this.depth = data.parent.map(() => 0);
    this.largest = [0, 0, 0, 0, 0];
    for (let node = 0; node <= this.root; node++) {
      const type = this.type[node];
      if (type !== WORD && node < this.root) this.children[this.parent[node]].push(node);
      this.largest[type] = Math.max(this.largest[type], Math.abs(this.effect[node]));
    }
    for (let node = this.root - 1; node >= 0; node--) this.depth[node] = this.depth[this.parent[node]] + 1;
  }

  /** A node's text as it stands in the document, up to `mostWords`. */
  text(node, mostWords = Infinity) {
    const after = Math.min(this.after[node], this.first[node] + mostWords);
    const text = this.pieces.slice(2 * this.first[node] + 1, 2 * after).join("");
    return after < this.after[node] ? `${text} …` : text;
  }

  /** A node's label in English, with its code and an example. */
  describe(node) {
    const { name, code, example } = glossary[this.term[node]];
    return name + (code && ` (${code})`) + (example && `, as in: ${example}`);
  }

  /** Colour an element by the node's effect, against the largest among nodes of its kind. */
  paint(target, node) {
    target.classList.toggle("for", this.effect[node] >= 0);
    target.classList.toggle("against", this.effect[node] < 0);
    const size = Math.abs(this.effect[node]) / (this.largest[this.type[node]] || 1);
    target.style.setProperty("--size", size);
    target.style.setProperty("--shade", size ** 0.65); // or one large effect would leave all others blank
    return target;
  }

  *ancestors(node) {
    for (let above = this.parent[node]; above >= 0; above = this.parent[above]) yield above;
  }

  /** The node and all below it, as far as they can be unfolded. */
  foldable(node) {
    const found = [node];
    for (const above of found) for (const child of this.children[above]) found.push(child);
    return found.filter((one) => this.children[one].length);
  }
}

/** A tree as rows that fold. Only the rows in sight exist, so its size does not matter. */
class TreeView {
  constructor(tree, frame, canvas) {
    Object.assign(this, { tree, frame, canvas, zoom: 1, open: new Set(), chosen: -1, pointed: -1, printing: false });
    this.layOut();
  }

  get rowHeight() {
    return 40 * this.zoom;
  }

  layOut() {
    this.rows = [];
    for (const waiting = [this.tree.root]; waiting.length; ) {
      const node = waiting.pop();
      this.rows.push(node);
      if (this.open.has(node)) this.tree.children[node].toReversed().forEach((child) => waiting.push(child));
    }
    this.rowOf = new Map(this.rows.map((node, row) => [node, row]));
    this.canvas.style.height = `${this.rows.length * this.rowHeight}px`;
    this.canvas.style.fontSize = `${13 * this.zoom}px`;
    this.draw();
  }

  /** The node itself, or the folded one that hides it. */
  shown(node) {
    while (node >= 0 && !this.rowOf.has(node)) node = this.tree.parent[node];
    return node;
  }

  /** Open these nodes, and fold all others. */
  unfoldOnly(nodes) {
    this.open = new Set(nodes);
    this.layOut();
  }

  /** Open a node. A passage or a phrase opens all the way down to its words. */
  expand(node) {
    for (const one of this.tree.type[node] === RELATION ? [node] : this.tree.foldable(node)) this.open.add(one);
    this.layOut();
  }

  toggle(node) {
    if (this.open.delete(node)) this.layOut();
    else this.expand(node);
  }

  /** Open all that hides a node. */
  reveal(node) {
    if (this.rowOf.has(node)) return;
    for (const above of this.tree.ancestors(node)) this.open.add(above);
    this.layOut();
  }

  /** Bring the row that shows a node into sight: by a small step if it is near, or else with room below it. */
  scrollTo(node) {
    const top = this.rowOf.get(this.shown(node)) * this.rowHeight;
    const { scrollTop, clientHeight } = this.frame;
    const nearest = Math.min(top, Math.max(scrollTop, top + this.rowHeight - clientHeight));
    const far = Math.abs(nearest - scrollTop) > 2 * this.rowHeight;
    this.frame.scrollTop = far ? top - clientHeight / 5 : nearest;
    this.draw();
  }

  /** Run `change`, which unfolds or zooms, and keep the chosen row, or else the top one, where it was. */
  keepingPlace(change) {
    const { frame } = this;
    const anchor = this.chosen >= 0 ? this.chosen : this.rows[Math.round(frame.scrollTop / this.rowHeight)];
    const top = () => this.rowOf.get(this.shown(anchor)) * this.rowHeight;
    const belowEdge = top() - frame.scrollTop;
    change();
    frame.scrollTop = top() - belowEdge;
    this.scrollTo(anchor);
  }

  setZoom(zoom) {
    this.zoom = Math.min(2.5, Math.max(0.15, zoom));
    this.layOut();
  }

  point(node) {
    this.pointed = node;
    const shown = this.shown(node);
    for (const row of this.canvas.querySelectorAll(".row")) row.classList.toggle("pointed", +row.dataset.node === shown);
  }

  draw() {
    const { tree, frame, rowHeight } = this;
    const start = Math.min(Math.max(0, Math.floor(frame.scrollTop / rowHeight)), this.rows.length - 1);
    const inSight = Math.ceil(frame.clientHeight / rowHeight) + 1;
    const nodes = this.printing ? this.rows : this.rows.slice(start, start + inSight);
    const left = this.indentation(nodes.map((node) => tree.depth[node]));
    // Stems cross the view to children of the rows above it, and to children below it.
    const parents = [...tree.ancestors(nodes[0]), ...nodes].filter((node) => this.open.has(node));
    const children = new Set([...nodes, ...parents.map((node) => tree.children[node].at(-1))]);
    children.delete(tree.root);
    const stems = [...children].filter((node) => left(tree.parent[node]) >= 0).map((node) => this.stem(node, left));
    this.canvas.replaceChildren();
    for (const drawn of [...nodes.map((node) => this.row(node, left)), ...stems]) this.canvas.append(drawn);
    frame.setAttribute("aria-activedescendant", `node-${this.shown(this.chosen)}`);
    this.point(this.pointed);
  }

  /** Where a node's row starts. Deep rows slide left and close up, so that most of the width stays for text. */
  indentation(depths) {
    const shallowest = depths.reduce((a, b) => Math.min(a, b));
    const deepest = depths.reduce((a, b) => Math.max(a, b));
    const room = this.printing ? 260 : this.frame.clientWidth * 0.3;
    const base = Math.max(0, Math.min(shallowest - 1, Math.ceil(deepest - room / (14 * this.zoom))));
    const step = Math.min(14 * this.zoom, room / (deepest - base || 1));
    return (node) => 10 + (this.tree.depth[node] - base) * step;
  }

  row(node, left) {
    const { tree } = this;
    const row = element("div", this.open.has(node) ? "row inner" : "row");
    Object.assign(row, { id: `node-${node}`, role: "treeitem", ariaLevel: tree.depth[node] + 1 });
    row.ariaSelected = node === this.shown(this.chosen);
    if (tree.children[node].length) row.ariaExpanded = this.open.has(node);
    row.dataset.node = node;
    const top = this.rowOf.get(node) * this.rowHeight;
    row.style.cssText = `top: ${top}px; height: ${this.rowHeight}px; --indent: ${left(node)}px`;
    const words = tree.after[node] - tree.first[node];
    const text = this.open.has(node) && tree.type[node] === RELATION ? `${words} words` : tree.text(node, 60);
    const { name, code } = glossary[tree.term[node]];
    const pill = tree.paint(element("span", "pill clip", name), node);
    pill.title = tree.describe(node);
    const effect = element("span", "number", signed(tree.effect[node]));
    const label = element("span", "label");
    label.append(pill, element("span", "code", code));
    row.append(element("span", "fold"), label, effect, element("span", "excerpt clip", text));
    return row;
  }

  /** The line from a node's parent down and across to the node. */
  stem(node, left) {
    const parent = this.tree.parent[node];
    const [from, to] = [parent, node].map((end) => (this.rowOf.get(end) + 0.28) * this.rowHeight);
    const stem = element("div", "stem");
    stem.style.cssText = `top: ${from}px; height: ${to - from}px; left: calc(${left(parent)}px + 0.57em)`;
    stem.style.width = `${left(node) - left(parent)}px`;
    return stem;
  }
}
