//! A row of the Log Analytics tables AKSAudit and AKSAuditAdmin, which have a column for each field of an event.

use std::borrow::Cow;

use super::event::Members;

/// The columns that hold text, with their fields.
const TEXTS: [(&str, &str); 5] = [
    ("AuditId", "auditID"),
    ("Stage", "stage"),
    ("Verb", "verb"),
    ("RequestUri", "requestURI"),
    ("RequestReceivedTime", "requestReceivedTimestamp"),
];

/// Those that hold an object, which `az` prints as a string of JSON.
const OBJECTS: [(&str, &str); 6] = [
    ("User", "user"),
    ("ImpersonatedUser", "impersonatedUser"),
    ("ObjectRef", "objectRef"),
    ("ResponseStatus", "responseStatus"),
    ("Annotations", "annotations"),
    ("RequestObject", "requestObject"),
];

/// The event in JSON, if `row` is one of these tables'.
pub fn event(row: &Members<'_>) -> Option<String> {
    row.get("AuditId")?;
    let texts = TEXTS.iter().filter_map(|&(column, field)| Some((field, Cow::from(row.get(column)?.get()))));
    let objects = OBJECTS.iter().filter_map(|&(column, field)| {
        let cell = row.get(column)?.get();
        let json = serde_json::from_str::<String>(cell).map_or(Cow::from(cell), Cow::from);
        // An empty cell is `null`, "" or "None", and a large body "skipped-too-big-size-object".
        json.starts_with(['{', '[']).then_some((field, json))
    });
    let members: Vec<_> = texts.chain(objects).map(|(field, json)| format!("\"{field}\":{json}")).collect();
    Some(format!("{{{}}}", members.join(",")))
}
