//! Fills the report's template, which escapes every value but the plot.

use minijinja::{Environment, UndefinedBehavior, value::Serde};
use serde_json::{Value, json};

use crate::{
    cli::{
        access::judged::Judged,
        exposure::scan::{Node, Scan},
        output::printable,
        plot::Chart,
    },
    domain::Verdict,
};

/// Bounds that keep the file small enough to mail, whatever the cluster's size.
const SUBJECTS: usize = 100;
const NODES: usize = 100;
const TENANTS: usize = 24;
const STEPS: usize = 120;

pub fn render(judged: Option<&Judged>, scan: Option<&Scan>) -> anyhow::Result<String> {
    let mut context =
        json!({"version": env!("CARGO_PKG_VERSION"), "access": judged.map(access), "scan": scan.map(exposure)});
    make_printable(&mut context);
    context["timeline"] = json!(judged.and_then(timeline).map(|chart| chart.svg()).transpose()?);
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    // The name's ending turns escaping on.
    Ok(environment.render_named_str("report.html", include_str!("report.html"), Serde(context))?)
}

/// Escaping leaves the controls that reorder text, and a browser obeys them.
fn make_printable(value: &mut Value) {
    match value {
        Value::String(text) => *text = printable(text),
        Value::Array(items) => items.iter_mut().for_each(make_printable),
        Value::Object(fields) => fields.values_mut().for_each(make_printable),
        _ => {}
    }
}

fn access(judged: &Judged) -> Value {
    let subjects = judged.subjects();
    json!({
        "requests": judged.moments.len(),
        "warned": judged.count(Verdict::Warn),
        "denied": judged.count(Verdict::Deny),
        "identities": subjects.len(),
        "denied_identities": subjects.iter().filter(|it| it.denied > 0).count(),
        "period": judged.period.map(|(first, last)| format!("{first:.0} to {last:.0}")),
        "caveats": judged.caveats(),
        "subjects": subjects[..subjects.len().min(SUBJECTS)],
    })
}

/// Risk rather than counts, since a few denials would be lost beside the allowed requests.
fn timeline(judged: &Judged) -> Option<Chart> {
    let (first, last) = (judged.moments.first()?.second, judged.moments.last()?.second);
    let span = (last - first).max(1) as f64;
    let (mut risks, mut requests, mut denials) = ([0; STEPS + 1], [0_u32; STEPS + 1], [0_u32; STEPS + 1]);
    for moment in &judged.moments {
        let step = ((moment.second - first) as f64 / span * STEPS as f64) as usize;
        risks[step] = moment.risk.max(risks[step]);
        requests[step] += 1;
        denials[step] += u32::from(moment.verdict == Verdict::Deny);
    }
    let (unit, length) = if span > 7200.0 { ("hours", 3600.0) } else { ("minutes", 60.0) };
    let at = |step: usize| step as f64 / STEPS as f64 * span / length;
    let share = |step: usize| 100.0 * f64::from(denials[step]) / f64::from(requests[step].max(1));
    let chart = Chart::new("Risk over time", &format!("{unit} since the first request"), "0 to 100")
        .line("highest risk", (0..=STEPS).map(|step| (at(step), risks[step].into())))
        .line("% denied", (0..=STEPS).map(|step| (at(step), share(step))));
    Some(chart)
}

fn exposure(scan: &Scan) -> Value {
    let tenants = &scan.tenants[..scan.tenants.len().min(TENANTS)];
    let row = |node: &Node| {
        let pods: Vec<_> = tenants.iter().map(|it| node.tenants.get(&it.name).copied().unwrap_or(0)).collect();
        let rest = node.tenants.values().sum::<u64>() - pods.iter().sum::<u64>();
        json!({"name": node.name, "pairs": node.pairs.all, "launch": node.pairs.launch, "pods": pods, "rest": rest})
    };
    json!({
        "focus": scan.focus,
        "total": scan.total,
        "node_count": scan.nodes.len(),
        "shared_nodes": scan.shared_nodes(),
        "tenant_count": scan.tenants.len(),
        "tenants": tenants,
        "most_pairs": tenants.iter().map(|it| it.pairs.all).max().unwrap_or(0).max(1),
        "nodes": Vec::from_iter(scan.nodes.iter().take(NODES).map(row)),
    })
}
