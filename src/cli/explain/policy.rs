//! A policy in full: its status, and what it governs, protects and foresees.

use jiff::Timestamp;
use kube::ResourceExt;

use crate::{
    api::{Exposed, RiskPolicy},
    cli::{
        installation::{Installation, Landscape},
        page::{Page, Text, Tone, some},
        status::{policy, readiness::Readiness},
    },
    domain::{DataClass, NamespaceForecast},
};

pub fn explain(
    resource: &RiskPolicy,
    readiness: &Readiness,
    installation: &Installation,
    landscape: &Landscape,
    now: Timestamp,
) -> Page {
    let mut page = Page::default();
    policy::summarise(&mut page, resource, readiness, &installation.rulings, now);

    let selected = landscape.namespaces.iter().filter(|(_, labels)| resource.spec.namespace_selector.matches(labels));
    let winners = selected.filter_map(|(name, _)| Some((name, &landscape.policy(name)?.name)));
    let (governed, lost): (Vec<_>, Vec<_>) = winners.partition(|(_, policy)| **policy == resource.name_any());
    let section = page.section(format!("Namespaces, at priority {}", resource.spec.priority));
    section.fact("Governs", if governed.is_empty() { "none".into() } else { some(governed.iter().map(|it| it.0)) });
    if !lost.is_empty() {
        section.fact("Outranked in", some(lost.iter().map(|(namespace, policy)| format!("{namespace} (by {policy})"))));
    }

    let class = |it: &DataClass| -> Vec<Text> {
        let granted = if it.granted_to.is_empty() { "-".into() } else { some(it.granted_to.iter().map(|it| &it.name)) };
        let objects = format!("{} {}", it.resource, some(&it.names));
        [it.name.clone(), format!("{:?}", it.sensitivity), granted, objects].map(Text::from).into()
    };
    let classes = resource.spec.access.data_classes.iter().map(class);
    page.table("Data classes", &["CLASS", "SENSITIVITY", "GRANTED TO", "OBJECTS"], classes);

    let Some(status) = &resource.status else { return page };
    let exposed = |Exposed { name, exposure }: &Exposed| -> Vec<Text> {
        [name.clone(), exposure.pairs.to_string(), exposure.launch.to_string()].map(Text::from).into()
    };
    let tenants = status.placement.iter().flat_map(|it| &it.tenants).map(exposed);
    page.table("Most exposed", &["TENANT", "PAIRS", "PAST ATTACK TIME"], tenants);
    let outlook = |NamespaceForecast { name, outlook }: &NamespaceForecast| {
        vec![name.into(), Tone::Warning.of(format!("{:?}", outlook.state)), outlook.to_string().into()]
    };
    let alarms = status.forecast.namespaces.iter().filter(|it| it.outlook.state.is_alarm());
    page.table("Forecast", &["NAMESPACE", "STATE", "WHY"], alarms.map(outlook));
    let silent = status.forecast.silent_queries.iter().map(|it| vec![(&it.name).into(), (&it.message).into()]);
    page.table("Queries with no values", &["QUERY", "WHY"], silent);
    page
}
