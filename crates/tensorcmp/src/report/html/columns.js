// What the table says of each tensor, and how that is sorted and filtered.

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
  return tensor.mismatches === null ? NaN : tensor.mismatches / tensor.compared;
}

/** A metric leaves out a NaN or an infinity on one side, which is worse than any error. */
function errorText(tensor, name) {
  return tensor.strays ? "NaN/Inf" : tensor.metric(name);
}

function errorSize(tensor, name) {
  return tensor.strays ? Infinity : Math.min(parseMetric(tensor.metric(name)), Number.MAX_VALUE);
}

const errorColumn = (name) => ({
  title: name,
  kind: "number",
  show: (t) => html("span", { class: t.strays ? "unmeasured" : "" }, errorText(t, name)),
  key: (t) => errorSize(t, name),
});

/** A column is sorted by its `key`, or else by what it shows. */
const COLUMNS = [
  { title: "#", kind: "place", show: (t) => String(t.place + 1), key: (t) => t.place },
  { title: "tensor", kind: "name", show: (t) => t.name },
  { title: "verdict", kind: "", show: verdictBadge, key: verdictOf },
  {
    title: "finding",
    kind: "codes",
    show: (t) => html("span", { class: t.verdict === "pass" ? "warned" : "" }, codesOf(t)),
    key: codesOf,
  },
  { title: "type", kind: "quiet", show: (t) => t.types },
  {
    title: "shape",
    kind: "quiet",
    show: (t) => t.shape && bracketed(t.shape),
    key: (t) => (t.shape ? t.elements : NaN),
  },
  {
    title: "mismatches",
    kind: "number",
    show: (t) => (t.mismatches ? percent(t.mismatches, t.compared) : String(t.mismatches ?? "")),
    key: mismatchShare,
  },
  ...["rel_l2", "max_abs_error", "max_ulp"].map(errorColumn),
];

/** A tensor that has no numbers has its cause in their place. */
function cellsOf(tensor) {
  const own = COLUMNS.filter(({ kind }) => tensor.metrics || kind !== "number");
  const cause = { class: "cause", colspan: COLUMNS.length - own.length, title: tensor.cause };
  return [
    own.map(({ kind, show }) => html("td", { class: kind }, show(tensor))),
    !tensor.metrics && html("td", cause, tensor.cause),
  ];
}

const NATURAL = new Intl.Collator("en", { numeric: true });

/** Whatever the direction, tensors with nothing in the column go last. */
function sorted(tensors, column, direction) {
  const keyed = tensors.map((tensor) => [(column.key ?? column.show)(tensor), tensor]);
  const isBlank = (key) => key === "" || Number.isNaN(key);
  const compare = (x, y) => (typeof x === "string" ? NATURAL.compare(x, y) : (x > y) - (x < y));
  keyed.sort(([x], [y]) => isBlank(x) - isBlank(y) || direction * compare(x, y));
  return keyed.map(([, tensor]) => tensor);
}

/** What the page calls a tensor outside its row: in the headline, the headings and the controls. */
function termsFor(tensor) {
  const terms = [
    tensor.outcome,
    tensor.verdict === "pass" ? "passed passes passing" : "failed fails failing failures",
    tensor.verdict === "error" && "errors",
    tensor.warnings.length > 0 && "warnings",
    tensor.findings.length > 0 && "findings",
    tensor.strays && "nan/inf inf",
  ];
  return terms.filter(Boolean).join(" ").split(" ");
}

/** A word may be any part of the row, but only the start of a term: `ff` is not `different`. */
function matches(tensor, words) {
  const { name, verdict, types, shape } = tensor;
  const row = [name, verdict, verdictOf(tensor), codesOf(tensor), types, shape && bracketed(shape)];
  const text = row.join(" ").toLowerCase();
  const isTerm = (word) =>
    termsFor(tensor).some((term) => (word.length < 3 ? term === word : term.startsWith(word)));
  return words.every((word) => text.includes(word) || isTerm(word));
}
