//! `tensorcmp criteria`: each criterion with its formula and parameters.

use serde_json::json;
use tensorcmp::{Criterion, Field};

use crate::output::{Response, Status};

pub(crate) fn list(json: bool) -> Response {
    let text = if json {
        json!({"schema": 1, "criteria": Criterion::all().map(|c| as_json(&c)).collect::<Vec<_>>()})
            .to_string()
    } else {
        let entries: Vec<_> = Criterion::all().map(|criterion| as_text(&criterion)).collect();
        format!(
            "a is an element of ACTUAL, and e the matching one of EXPECTED.\n\n{}",
            entries.join("\n\n")
        )
    };
    Response::text(Status::Agree, text)
}

fn as_json(criterion: &Criterion) -> serde_json::Value {
    let params = criterion.params();
    let params = params.iter().map(
        |(key, default)| json!({"name": key, "default": default, "help": criterion.help(key)}),
    );
    json!({"name": criterion.name(), "rule": criterion.rule().replace('\n', " "), "params": params.collect::<Vec<_>>()})
}

fn as_text(criterion: &Criterion) -> String {
    let params = criterion.params();
    let setting = |(key, default): (&str, &Field)| match default {
        Field::Null => key.to_owned(),
        _ => format!("{key}={default}"),
    };
    let width = params.iter().map(|param| setting(param).len()).max().unwrap_or(0);
    let mut lines = vec![criterion.name().to_owned()];
    lines.extend(criterion.rule().lines().map(|line| format!("  {line}")));
    lines.extend(params.iter().map(|param| {
        format!("    {:width$}  {}", setting(param), criterion.help(param.0).unwrap_or_default())
    }));
    lines.join("\n")
}
