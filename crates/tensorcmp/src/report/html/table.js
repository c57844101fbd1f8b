// The table of tensors, with its sorting and filters.

/** Rows are added as they are scrolled to, so that any number of tensors is quick. */
const ROWS_AT_ONCE = 100;

function verdictOf(tensor) {
  return tensor.divergence ?? tensor.verdict.replace("_", " ");
}

function verdictBadge(tensor) {
  const kind = tensor.verdict === "pass" ? "good" : tensor.divergence === "enters" ? "loud" : "bad";
  return html("span", { class: `badge ${kind}` }, verdictOf(tensor));
}

function codesOf(tensor) {
  return [...tensor.findings, ...tensor.warnings].map(([code]) => code).join(", ");
}

function mismatchShare(tensor) {
  return tensor.mismatches === null ? NaN : tensor.mismatches / tensor.elements;
}

const metricColumn = (name) => ({
  title: name,
  kind: "number",
  show: (tensor) => tensor.metric(name),
  key: (tensor) => parseMetric(tensor.metric(name)),
});

/** A column is sorted by its `key`, or else by what it shows. */
const COLUMNS = [
  { title: "#", kind: "place", show: (t) => String(t.place + 1), key: (t) => t.place },
  { title: "tensor", kind: "name", show: (t) => t.name },
  { title: "verdict", kind: "", show: verdictBadge, key: verdictOf },
  { title: "finding", kind: "codes", show: codesOf },
  { title: "type", kind: "quiet", show: (t) => t.types },
  { title: "shape", kind: "quiet", show: (t) => bracketed(t.shape), key: (t) => t.elements },
  {
    title: "mismatches",
    kind: "number",
    show: (t) => (t.mismatches ? percent(t.mismatches, t.elements) : String(t.mismatches ?? "")),
    key: mismatchShare,
  },
  ...["rel_l2", "max_abs_error", "max_ulp"].map(metricColumn),
];

const NATURAL = new Intl.Collator("en", { numeric: true });

/** Whatever the direction, tensors with nothing in the column go last. */
function sorted(tensors, column, direction) {
  const keyed = tensors.map((tensor) => [(column.key ?? column.show)(tensor), tensor]);
  const isBlank = (key) => key === "" || Number.isNaN(key);
  const compare = (x, y) => (typeof x === "string" ? NATURAL.compare(x, y) : (x > y) - (x < y));
  keyed.sort(([x], [y]) => isBlank(x) - isBlank(y) || direction * compare(x, y));
  return keyed.map(([, tensor]) => tensor);
}

function tensorTable({ tensors }, choose) {
  const [body, tally] = [html("tbody"), html("output")];
  let [ordered, listed, chosen] = [tensors, tensors, null];

  const row = (tensor) => {
    const cells = COLUMNS.map(({ kind, show }) => html("td", { class: kind }, show(tensor)));
    cells[1].title = tensor.name;
    return html("tr", { "aria-selected": tensor === chosen, click: () => choose(tensor) }, cells);
  };
  const extendTo = (length) => fill(body, {}, listed.slice(body.rows.length, length).map(row));
  const refresh = () => {
    const words = search.value.toLowerCase().split(/\s+/);
    listed = ordered.filter((tensor) => {
      const text = [tensor.name, tensor.verdict, verdictOf(tensor), codesOf(tensor), tensor.types];
      const isWanted = !failingOnly.checked || tensor.verdict !== "pass";
      return isWanted && words.every((word) => text.join(" ").toLowerCase().includes(word));
    });
    tally.value = `${count(listed.length)} of ${count(tensors.length)}`;
    body.replaceChildren();
    extendTo(ROWS_AT_ONCE);
    scroller.scrollTop = 0;
  };

  const heading = (column) => {
    const sort = () => {
      const usual = column.kind === "number" ? "descending" : "ascending";
      const other = usual === "ascending" ? "descending" : "ascending";
      const order = cell.ariaSort === usual ? other : usual;
      for (const sibling of cell.parentNode.children) sibling.ariaSort = null;
      cell.ariaSort = order;
      ordered = sorted(tensors, column, order === "ascending" ? 1 : -1);
      refresh();
    };
    const cell = html("th", { class: column.kind }, html("button", { click: sort }, column.title));
    return cell;
  };
  const scroll = () => {
    const isNearEnd = scroller.scrollTop + 2 * scroller.clientHeight > scroller.scrollHeight;
    if (isNearEnd) extendTo(body.rows.length + ROWS_AT_ONCE);
  };
  const keydown = (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    const next = step && listed[listed.indexOf(chosen) + step];
    if (!next) return;
    event.preventDefault();
    choose(next);
  };

  const hint = "Filter by name, verdict, finding or type";
  const search = html("input", { type: "search", placeholder: hint, input: refresh });
  const failingOnly = html("input", { type: "checkbox", change: refresh });
  const head = html("thead", {}, html("tr", {}, COLUMNS.map(heading)));
  const table = html("table", {}, head, body);
  const scroller = html("div", { class: "scroller", tabindex: 0, scroll, keydown }, table);
  const controls = [
    html("h3", {}, "Tensors"),
    search,
    html("label", {}, failingOnly, "Failing only"),
  ];
  refresh();
  return {
    element: html("section", { class: "card tensors" }, html("nav", {}, controls, tally), scroller),
    show(tensor) {
      chosen = tensor;
      body.querySelector("[aria-selected=true]")?.setAttribute("aria-selected", false);
      const place = listed.indexOf(tensor);
      if (place < 0) return;
      extendTo(place + ROWS_AT_ONCE);
      const { offsetTop, offsetHeight } = fill(body.rows[place], { "aria-selected": true }, []);
      const top = offsetTop - head.offsetHeight;
      const isHidden =
        top < scroller.scrollTop ||
        offsetTop + offsetHeight > scroller.scrollTop + scroller.clientHeight;
      if (isHidden) scroller.scrollTop = top - 2 * offsetHeight;
    },
  };
}
