// The top of the page: the verdict, the inputs, and all that qualifies the verdict.

/** So many names are spelled out, and the rest are a click away. */
const NAMED = 3;

function pageHeader(report) {
  const kind = report.verdict === "pass" ? "good" : "loud";
  const warned = report.tensors.filter((tensor) => tensor.warnings.length > 0).length;
  const warning = report.tensors.length > 1 ? `${count(warned)} with warnings` : "warning";
  return html(
    "header",
    {},
    html("span", { class: `badge ${kind}` }, report.verdict.toUpperCase()),
    html("h1", {}, report.headline),
    warned > 0 && html("span", { class: "badge warning" }, warning),
    html("span", { class: "quiet" }, "tensorcmp"),
  );
}

function summaryLines(report) {
  return html(
    "div",
    { class: "summary" },
    definitions("inputs", report.inputs),
    definitions("notes", report.notes),
    definitions("not-compared", notCompared(report)),
  );
}

function notCompared({ not_compared: listed, unlisted }) {
  const line = ([name, reason]) => html("p", {}, html("code", {}, name), " ", reason);
  const lines = listed.map(line);
  if (lines.length > NAMED + 1) {
    const rest = lines.splice(NAMED);
    const more = html("summary", {}, `and ${count(rest.length + unlisted)} more`);
    const last = unlisted > 0 && html("p", {}, `The JSON report has ${count(unlisted)} more.`);
    lines.push(html("details", {}, more, html("div", {}, rest, last)));
  }
  return lines.map((own) => ["not compared", own]);
}

/** As in the text, a line for each code, with the message of the first tensor that has it. */
function warningLines({ tensors }, choose, filter) {
  const byCode = new Map();
  for (const tensor of tensors) {
    const findings = tensor.verdict === "pass" ? tensor.findings : [];
    for (const [code, message] of [...tensor.warnings, ...findings]) {
      if (!byCode.has(code)) byCode.set(code, { message, own: [] });
      byCode.get(code).own.push(tensor);
    }
  }
  const link = (tensor) => html("button", { click: () => choose(tensor) }, tensor.name);
  const line = ([code, { message, own }]) => {
    const others = own.slice(1, NAMED).map((tensor, k) => [k > 0 ? ", " : ". Also ", link(tensor)]);
    const more = html("button", { click: () => filter(code) }, `${count(own.length - NAMED)} more`);
    const rest = own.length > NAMED && [" and ", more];
    return remark("warning", code, link(own[0]), `: ${message}`, others, rest);
  };
  return html("section", { class: "warnings", "aria-label": "Warnings" }, [...byCode].map(line));
}
