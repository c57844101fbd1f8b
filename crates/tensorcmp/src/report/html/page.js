// Puts the page together.

/** About how tall a tensor's card is, with pictures and without. */
const CARD_HEIGHT = { pictured: 680, plain: 260 };

/** In a notebook, the page is in a frame that is kept just as tall as it is. */
const isInNotebook = window.frameElement?.classList.contains("tensorcmp-report");

/** The height that there is to fill. */
function windowHeight() {
  return isInNotebook ? 0 : innerHeight;
}

/** NaN if it has no value. */
function parseMetric(text) {
  return Number.parseFloat(text.replace(/^(-?)inf$/, "$1Infinity"));
}

function readReport() {
  const report = JSON.parse(document.getElementById("report").textContent);
  report.tensors.forEach((tensor, place) => {
    tensor.place = place;
    tensor.metric = (name) => tensor.metrics?.[report.metrics.indexOf(name)] ?? "";
    tensor.badness = tensor.strays ? Infinity : parseMetric(tensor.metric("rel_l2")) || 0;
  });
  return report;
}

/** The first divergence, or else the worst failure, or else the largest error that passed. */
function mostTelling(tensors) {
  const failing = tensors.filter((tensor) => tensor.verdict !== "pass");
  const candidates = [failing.filter((tensor) => tensor.picture), failing, tensors];
  const worse = (x, y) => (y.badness > x.badness ? y : x);
  const first = tensors.find((tensor) => tensor.divergence);
  return first ?? candidates.find((list) => list.length > 0).reduce(worse);
}

function start() {
  const report = readReport();
  const { tensors } = report;
  const card = html("section", { class: "card detail" });
  const choose = (tensor) => {
    hideTooltip(card);
    card.replaceChildren();
    fill(card, {}, detail(report, tensor));
    overviews.forEach((overview) => overview.show(tensor));
  };
  const table = tensors.length > 1 && tensorTable(report, choose);
  const overviews = table ? [layerChart(report, choose), table] : [];

  const main = html(
    "main",
    {},
    pageHeader(report),
    summaryLines(report),
    // The card of a lone tensor is at the top, and has its warnings.
    table && warningLines(report, choose, table.filter),
    overviews.map((overview) => overview.element),
    tensors.length > 0 && card,
  );
  document.querySelector("main").replaceWith(main, tooltip);
  if (table) {
    const below = CARD_HEIGHT[tensors.some((tensor) => tensor.picture) ? "pictured" : "plain"];
    table.fit(below);
    addEventListener("resize", () => table.fit(below));
  }
  if (tensors.length > 0) choose(mostTelling(tensors));

  if (isInNotebook) {
    const fit = () => (frameElement.style.height = `${main.offsetHeight + 1}px`);
    new ResizeObserver(fit).observe(main);
  }
}

start();
