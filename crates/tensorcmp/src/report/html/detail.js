// Everything about one tensor.

function detail(report, tensor) {
  const remark =
    (kind) =>
    ([code, message]) => {
      return html("p", { class: `remark ${kind}` }, html("b", {}, code), html("span", {}, message));
    };
  const heading = html(
    "header",
    {},
    html("h2", {}, tensor.name),
    verdictBadge(tensor),
    html("span", { class: "quiet" }, `${tensor.types} ${bracketed(tensor.shape)}`),
  );
  const metric = (value, k) => {
    return html("div", {}, html("dt", {}, report.metrics[k]), html("dd", {}, value));
  };
  return [
    report.tensors.length > 1 && heading,
    tensor.findings.map(remark(tensor.verdict === "pass" ? "warning" : "finding")),
    tensor.warnings.map(remark("warning")),
    tensor.picture && pictures(tensor),
    tensor.metrics && html("dl", { class: "metrics" }, tensor.metrics.map(metric)),
    html("div", { class: "numbers" }, definitions("facts", tensor.facts), worstTable(tensor.worst)),
  ];
}

function pictures(tensor) {
  const cells = unpack(tensor.picture.cells);
  const figures = [heatMap(tensor, cells), ulpHistogram(tensor), scatterPlot(tensor, cells)];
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
