// Everything about one tensor.

function detail(report, tensor) {
  const heading = html(
    "header",
    {},
    html("h2", {}, tensor.name),
    verdictBadge(tensor),
    tensor.shape && html("span", { class: "quiet" }, `${tensor.types} ${bracketed(tensor.shape)}`),
  );
  const isAlone = report.tensors.length === 1;
  return [
    !isAlone && heading,
    tensor.findings.map((own) => remark(tensor.verdict === "pass" ? "warning" : "finding", ...own)),
    tensor.warnings.map((own) => remark("warning", ...own)),
    tensor.picture && pictures(tensor, isAlone),
    tensor.metrics && metricStrip(report, tensor),
    html("div", { class: "numbers" }, definitions("facts", tensor.facts), worstTable(tensor.worst)),
  ];
}

/** Metrics leave out a NaN or an infinity, so beside one they must not pass for the whole story. */
function metricStrip(report, tensor) {
  const metric = (value, k) => {
    return html("div", {}, html("dt", {}, report.metrics[k]), html("dd", {}, value));
  };
  const strip = html("dl", { class: "metrics" }, tensor.metrics.map(metric));
  if (!tensor.strays) return strip;
  const caveat = (text) => html("p", { class: "caveat" }, html("b", {}, `${tensor.strays}.`), text);
  const error = parseMetric(tensor.metric("max_abs_error"));
  if (error > 0) return [caveat(" These metrics are of the finite pairs only."), strip];
  return caveat(error === 0 ? " All the finite pairs are equal." : " No pair is finite.");
}

function pictures(tensor, isAlone) {
  const cells = unpack(tensor.picture.cells);
  const mapHeight = isAlone ? clamp(windowHeight() - 480, 300, 640) : 300;
  const plotHeight = mapHeight / 2 + 10;
  const figures = [
    heatMap(tensor, cells, mapHeight),
    ulpHistogram(tensor, plotHeight),
    scatterPlot(tensor, cells, plotHeight),
  ];
  return html("div", { class: "pictures" }, figures);
}

function worstTable(elements) {
  const row = (tag) => (cells) =>
    html(
      "tr",
      {},
      cells.map((cell) => html(tag, {}, cell)),
    );
  const head = row("th")(["worst", "actual", "expected", "error"]);
  return elements.length > 0 && html("table", { class: "worst" }, head, elements.map(row("td")));
}
