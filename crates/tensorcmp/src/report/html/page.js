// Puts the page together.

/** NaN if it is undefined. */
function parseMetric(text) {
  return Number.parseFloat(text.replace(/^(-?)inf$/, "$1Infinity"));
}

function readReport() {
  const report = JSON.parse(document.getElementById("report").textContent);
  report.tensors.forEach((tensor, place) => {
    tensor.place = place;
    tensor.metric = (name) => tensor.metrics?.[report.metrics.indexOf(name)] ?? "";
    tensor.relativeError = parseMetric(tensor.metric("rel_l2")) || 0;
  });
  return report;
}

/** The first divergence, or else the worst failure, or else the largest error that passed. */
function mostTelling(tensors) {
  const failing = tensors.filter((tensor) => tensor.verdict !== "pass");
  const candidates = [failing.filter((tensor) => tensor.picture), failing, tensors];
  const badness = (tensor) => (tensor.is_stray ? Infinity : tensor.relativeError);
  const worse = (x, y) => (badness(y) > badness(x) ? y : x);
  const first = tensors.find((tensor) => tensor.divergence);
  return first ?? candidates.find((list) => list.length > 0)?.reduce(worse);
}

function start() {
  const report = readReport();
  const card = html("section", { class: "card detail" });
  const choose = (tensor) => {
    card.replaceChildren();
    fill(card, {}, detail(report, tensor));
    overviews.forEach((overview) => overview.show(tensor));
  };
  const overviews =
    report.tensors.length > 1 ? [layerChart(report, choose), tensorTable(report, choose)] : [];

  const kind = report.verdict === "pass" ? "good" : "loud";
  const verdict = html("span", { class: `badge ${kind}` }, report.verdict.toUpperCase());
  const product = html("span", { class: "quiet" }, "tensorcmp");
  const main = html(
    "main",
    {},
    html("header", {}, verdict, html("h1", {}, report.headline), product),
    definitions("notes", report.notes),
    overviews.map((overview) => overview.element),
    report.tensors.length > 0 && card,
  );
  document.querySelector("main").replaceWith(main, tooltip);
  if (report.tensors.length > 0) choose(mostTelling(report.tensors));

  // In a notebook, the page is in a frame that should be just as tall.
  if (window.frameElement?.classList.contains("tensorcmp-report")) {
    const fit = () => (frameElement.style.height = `${main.offsetHeight + 1}px`);
    new ResizeObserver(fit).observe(main);
  }
}

start();
