// Nodes are numbered in post-order, as in Python. Nothing here recurses, and users' text is set only as text.
const [WORD, TAG, PHRASE, EDU, RELATION] = [0, 1, 2, 3, 4];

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

  /** The start of a node's text. */
  excerpt(node) {
    const after = Math.min(this.after[node], this.first[node] + 60);
    return this.pieces.slice(2 * this.first[node] + 1, 2 * after).join("");
  }

  /** Colour by the node's effect, against the largest among nodes of its kind. */
  paint(target, node) {
    target.classList.toggle("up", this.effect[node] >= 0);
    target.classList.toggle("down", this.effect[node] < 0);
    const size = Math.abs(this.effect[node]) / (this.largest[this.type[node]] || 1);
    target.style.setProperty("--size", size);
    target.style.setProperty("--shade", size ** 0.65); // or one large effect would leave all others blank
    return target;
  }

  *ancestors(node) {
    for (let above = this.parent[node]; above >= 0; above = this.parent[above]) yield above;
  }
}

/** A tree as rows that fold. Only the rows in sight exist, so its size does not matter. */
class TreeView {
  constructor(tree, frame, canvas) {
    Object.assign(this, { tree, frame, canvas, zoom: 1, open: new Set(), chosen: -1, pointed: -1 });
    this.layOut();
  }

  get rowHeight() {
    return 26 * this.zoom;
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

  /** Open the nodes that pass the test, and fold all others. */
  unfold(test) {
    this.open = new Set([...this.tree.parent.keys()].filter((node) => this.tree.children[node].length && test(node)));
    this.layOut();
  }

  toggle(node) {
    if (!this.open.delete(node) && this.tree.children[node].length) this.open.add(node);
    this.layOut();
  }

  reveal(node) {
    const hidden = !this.rowOf.has(node);
    if (hidden) {
      for (const above of this.tree.ancestors(node)) this.open.add(above);
      this.layOut();
    }
    const top = this.rowOf.get(node) * this.rowHeight;
    const { scrollTop, clientHeight } = this.frame;
    const nearest = Math.min(top, Math.max(scrollTop, top + this.rowHeight - clientHeight));
    const far = Math.abs(nearest - scrollTop) > 2 * this.rowHeight;
    this.frame.scrollTop = far ? top - clientHeight / 2 : nearest;
    this.draw();
  }

  /** Keeps in place the row that is `anchor` pixels below the frame's top. */
  setZoom(zoom, anchor = this.frame.scrollTop && this.frame.clientHeight / 2) {
    const row = (this.frame.scrollTop + anchor) / this.rowHeight;
    this.zoom = Math.min(2.5, Math.max(0.15, zoom));
    this.layOut();
    this.frame.scrollTop = row * this.rowHeight - anchor;
    this.draw();
  }

  point(node) {
    this.pointed = node;
    const shown = this.shown(node);
    for (const row of this.canvas.querySelectorAll(".row")) row.classList.toggle("pointed", +row.dataset.node === shown);
  }

  draw() {
    const { tree, frame, rowHeight } = this;
    const start = Math.min(Math.max(0, Math.floor(frame.scrollTop / rowHeight)), this.rows.length - 1);
    const nodes = this.rows.slice(start, start + Math.ceil(frame.clientHeight / rowHeight) + 1);
    const left = this.indentation(nodes.map((node) => tree.depth[node]));
    // Stems cross the view to children of the rows above it, and to children below it.
    const parents = [...tree.ancestors(nodes[0]), ...nodes].filter((node) => this.open.has(node));
    const children = new Set([...nodes, ...parents.map((node) => tree.children[node].at(-1))]);
    children.delete(tree.root);
    const stems = [...children].filter((node) => left(tree.parent[node]) >= 0).map((node) => this.stem(node, left));
    this.canvas.replaceChildren(...nodes.map((node) => this.row(node, left)), ...stems);
    frame.setAttribute("aria-activedescendant", `node-${this.shown(this.chosen)}`);
    this.point(this.pointed);
  }

  /** Where a node's row starts. Deep rows slide left and close up, so that half the width stays for text. */
  indentation(depths) {
    const [shallowest, deepest, room] = [Math.min(...depths), Math.max(...depths), this.frame.clientWidth / 2];
    const base = Math.max(0, Math.min(shallowest - 1, Math.ceil(deepest - room / (16 * this.zoom))));
    const step = Math.min(16 * this.zoom, room / (deepest - base || 1));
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
    row.style.cssText = `top: ${top}px; height: ${this.rowHeight}px; padding-left: ${left(node)}px`;
    const words = tree.after[node] - tree.first[node];
    const text = this.open.has(node) && tree.type[node] === RELATION ? `${words} words` : tree.excerpt(node);
    const label = tree.paint(element("span", "pill", tree.label[node]), node);
    const effect = element("span", "number", signed(tree.effect[node]));
    row.append(element("span", "fold"), label, element("span", "clip", text), effect);
    return row;
  }

  /** The line from a node's parent down and across to the node. */
  stem(node, left) {
    const parent = this.tree.parent[node];
    const [from, to] = [parent, node].map((end) => (this.rowOf.get(end) + 0.5) * this.rowHeight);
    const stem = element("div", "stem");
    stem.style.cssText = `top: ${from}px; height: ${to - from}px; left: calc(${left(parent)}px + 0.57em)`;
    stem.style.width = `${left(node) - left(parent)}px`;
    return stem;
  }
}
