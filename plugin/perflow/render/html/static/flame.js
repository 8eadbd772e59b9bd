// The flame graph. Plotly's icicle chart takes no keys and cannot search, so this draws its own.

const ROW_PX = 20;
const LETTER_PX = 7;
const NARROWEST_PX = 2.5;

/** The tree turned over: functions with time of their own, each above its callers. */
function inverted({ parents, functions, kinds, series }) {
  const turned = { parents: [0], functions: [0], kinds: [kinds[0]], series: series.map(() => [0]) };
  const children = [new Map()];
  for (let leaf = 1; leaf < parents.length; leaf++) {
    if (!series.some((own) => own[leaf] > 0)) continue;
    let at = 0;
    for (let node = leaf; node > 0; node = parents[node]) {
      if (!children[at].has(functions[node])) {
        children[at].set(functions[node], children.length);
        children.push(new Map());
        turned.parents.push(at);
        turned.functions.push(functions[node]);
        turned.kinds.push(kinds[leaf]);
        for (const own of turned.series) own.push(0);
      }
      at = children[at].get(functions[node]);
    }
    for (const [i, own] of series.entries()) turned.series[i][at] += own[leaf];
  }
  return turned;
}

/** A C++ name ends in what tells it from its neighbours, so its start goes first. */
function fitted(name, widthPx) {
  const parts = name.split("::");
  while (parts.length > 1 && parts.join("::").length * LETTER_PX > widthPx) parts.shift();
  return widthPx > 3 * LETTER_PX ? parts.join("::") : "";
}

function totalsOf(parents, own) {
  const totals = Float64Array.from(own);
  for (let node = parents.length - 1; node > 0; node--) totals[parents[node]] += totals[node];
  return totals;
}

class Flame {
  /**
   * `describe` and `paint` get a frame: its `kind` and `name`, and its `totals` and the `roots`.
   * `amount` puts a width in words.
   */
  constructor(tree, { describe, paint, amount }) {
    Object.assign(this, { tree, describe, paint, amount, zoomed: [], element: byId("flame") });
    const nodeOf = (event) => event.target.dataset.node;
    const on = (type, act) =>
      this.element.addEventListener(type, (event) => nodeOf(event) && act(Number(nodeOf(event)), event));
    on("click", (node) => this.zoom(node));
    on("mouseover", (node) => this.read(node));
    on("focusin", (node) => this.read(node));
    on("keydown", (node, event) => this.press(node, event));
    this.element.addEventListener("mouseleave", () => this.read(this.root));
    byId("search").addEventListener("input", () => this.draw());
    byId("search").addEventListener("keydown", ({ key }) => key === "Enter" && this.goToMatch());
    byId("next-match").addEventListener("click", () => this.goToMatch());
    addEventListener(
      "keydown",
      ({ key }) =>
        key === "Escape" && this.zoom(0, { keepsFocus: !this.element.contains(document.activeElement) }),
    );
    byId("unzoom").addEventListener("click", () => this.zoom(0));
    byId("invert").addEventListener("change", () => {
      this.zoomed = [];
      this.show(this.series);
    });
    addEventListener("resize", () => this.draw());
  }

  /** Each series has every node's own value. The first gives the widths. */
  show(series) {
    this.series = series;
    const upright = { ...this.tree, series };
    this.view = byId("invert").checked ? inverted(upright) : upright;
    const { parents } = this.view;
    this.totals = this.view.series.map((own) => totalsOf(parents, own));
    const [widths] = this.totals;
    this.children = parents.map(() => []);
    for (const [node, parent] of parents.entries())
      if (node && widths[node]) this.children[parent].push(node);
    for (const nodes of this.children) nodes.sort((a, b) => widths[b] - widths[a]);
    this.draw();
  }

  pathTo(node) {
    const path = [];
    for (; node > 0; node = this.view.parents[node]) path.unshift(node);
    return path;
  }

  /** The zoom is kept by name, so that it outlasts a change of metric or of selection. */
  get root() {
    let node = 0;
    for (const name of this.zoomed) {
      const child = this.children[node].find((each) => this.view.functions[each] === name);
      if (!child) break;
      node = child;
    }
    return node;
  }

  frame(node) {
    const [name, fullName, module] = this.tree.names[this.view.functions[node]];
    const totals = this.totals.map((each) => each[node]);
    return {
      name,
      fullName,
      module,
      kind: this.view.kinds[node],
      totals,
      roots: this.totals.map((each) => each[0]),
    };
  }

  label(node) {
    const frame = this.frame(node);
    return `${this.describe(frame)} · ${frame.fullName}${frame.module ? ` (${frame.module})` : ""}`;
  }

  read(node) {
    byId("frame").textContent = this.label(node);
  }

  /**
   * Finds `matches`, the outermost nodes that fit the search, with the widest first. Returns whether
   * each node fits, and whether it is lit: a match, inside one, or on the way to one.
   */
  search() {
    const wanted = byId("search").value.trim().toLowerCase();
    const isWanted = this.tree.names.map(
      ([, name, module], i) => i > 0 && wanted !== "" && `${name}\n${module}`.toLowerCase().includes(wanted),
    );
    const { parents, functions } = this.view;
    const [widths] = this.totals;
    const fits = functions.map((each, node) => isWanted[each] && widths[node] > 0);
    const lit = new Uint8Array(parents.length);
    this.matches = [];
    for (let node = 1; node < parents.length; node++) {
      if (fits[node] && !lit[parents[node]]) this.matches.push(node);
      lit[node] = lit[parents[node]] || fits[node];
    }
    for (const match of this.matches)
      for (let node = match; node > 0 && !lit[parents[node]]; node = parents[node]) lit[parents[node]] = 1;
    this.matches.sort((a, b) => widths[b] - widths[a]);

    const matched = this.matches.reduce((sum, node) => sum + widths[node], 0);
    const share = matched < widths[0] / 2000 ? "under 0.1 %" : percent(matched, widths[0]);
    byId("matched").value = !wanted
      ? ""
      : matched
        ? `${share} matches: ${this.amount(matched)}`
        : "Nothing matches";
    byId("next-match").hidden = !matched;
    byId("next-match").textContent =
      this.matches.length > 1 ? `Next of ${this.matches.length} matches` : "Go to the match";
    // Where no match is in view, nothing is dimmed for its sake.
    this.element.classList.toggle("searching", matched > 0 && lit[this.root] === 1);
    return { fits, lit };
  }

  goToMatch() {
    if (!this.matches.length) return;
    this.zoom(this.matches[(this.matches.indexOf(this.root) + 1) % this.matches.length], {
      keepsFocus: true,
    });
  }

  /** Searches for a function, and goes to it if it is too narrow to read. */
  find(name) {
    byId("search").value = name;
    this.zoom(0, { keepsFocus: true });
    const [widths] = this.totals;
    if (widths[this.matches[0]] < widths[0] / 20) this.goToMatch();
    else this.reveal(this.matches[0]);
  }

  /** Scrolls the graph, and not the page. */
  reveal(node) {
    const top = this.boxes.get(node)?.offsetTop ?? 0;
    const { scrollTop, clientHeight } = this.element;
    if (top < scrollTop || top + ROW_PX > scrollTop + clientHeight)
      this.element.scrollTop = top - clientHeight / 2;
  }

  draw() {
    const [widths] = this.totals;
    const { root } = this;
    const { fits, lit } = this.search();
    const narrowest = NARROWEST_PX / this.element.clientWidth;
    this.boxes = new Map();
    this.rows = [];
    const place = (node, depth, left, width) => {
      const box = document.createElement("div");
      const frame = this.frame(node);
      box.textContent = fitted(frame.name, (width / narrowest) * NARROWEST_PX);
      box.style.cssText = `top:${depth * ROW_PX}px;left:${100 * left}%;width:${100 * width}%`;
      box.style.background = this.paint(frame);
      Object.assign(box, { tabIndex: node === root ? 0 : -1, role: "treeitem", ariaLevel: depth + 1 });
      Object.assign(box.dataset, { node, name: frame.name, value: widths[node] });
      box.title = box.ariaLabel = this.label(node);
      box.classList.toggle("match", fits[node]);
      box.classList.toggle("lit", lit[node] === 1);
      this.boxes.set(node, box);
      this.rows[depth] ??= [];
      this.rows[depth].push(node);
      return box;
    };
    const above = [0, ...this.pathTo(root)].slice(0, -1);
    for (const [depth, node] of above.entries()) place(node, depth, 0, 1).classList.add("above");
    const waiting = [[root, above.length, 0]];
    for (const [node, depth, start] of waiting) {
      place(node, depth, start, widths[node] / widths[root] || 1);
      let left = start;
      for (const child of this.children[node]) {
        if (widths[child] / widths[root] >= narrowest) waiting.push([child, depth + 1, left]);
        left += widths[child] / widths[root];
      }
    }
    this.element.replaceChildren(...this.boxes.values());
    this.element.style.height = `${this.rows.length * ROW_PX}px`;
    byId("unzoom").disabled = root === 0;
    this.read(root);
  }

  zoom(node, { keepsFocus } = {}) {
    this.zoomed = this.pathTo(node).map((each) => this.view.functions[each]);
    this.draw();
    this.reveal(this.root);
    if (!keepsFocus) this.boxes.get(this.root).focus({ preventScroll: true });
  }

  press(node, event) {
    const row = this.rows[this.boxes.get(node).ariaLevel - 1];
    const moves = {
      ArrowUp: () => this.view.parents[node],
      ArrowDown: () => this.children[node].find((child) => this.boxes.has(child)),
      ArrowLeft: () => row[row.indexOf(node) - 1],
      ArrowRight: () => row[row.indexOf(node) + 1],
    };
    if (event.key in moves) {
      const next = this.boxes.get(moves[event.key]()) ?? event.target;
      event.target.tabIndex = -1;
      next.tabIndex = 0;
      next.focus();
    } else if (event.key === "Enter" || event.key === " ") this.zoom(node);
    else return;
    event.preventDefault();
  }
}
