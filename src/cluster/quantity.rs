//! CPU and memory, from Kubernetes quantities.

use std::collections::BTreeMap;

use k8s_openapi::{api::core::v1::PodSpec, apimachinery::pkg::api::resource::Quantity};

use crate::placement::Resources;

const MIB: f64 = (1 << 20) as f64;

/// The CPU and memory in a resource list.
pub fn resources(list: Option<&BTreeMap<String, Quantity>>) -> Resources {
    let amount = |name| list.and_then(|list| list.get(name)).and_then(|it| value(&it.0)).unwrap_or(0.0);
    Resources { cpu_milli: (amount("cpu") * 1e3).round() as u64, memory_mib: (amount("memory") / MIB).round() as u64 }
}

/// What a pod's lasting containers request together. Whether it fits is the scheduler's question, not ours.
pub fn requested(spec: &PodSpec) -> Resources {
    let sidecars = spec.init_containers.iter().flatten().filter(|it| it.restart_policy.as_deref() == Some("Always"));
    let each = spec
        .containers
        .iter()
        .chain(sidecars)
        .map(|it| resources(it.resources.as_ref().and_then(|it| it.requests.as_ref())));
    each.fold(Resources::default(), |sum, one| Resources {
        cpu_milli: sum.cpu_milli.saturating_add(one.cpu_milli),
        memory_mib: sum.memory_mib.saturating_add(one.memory_mib),
    })
}

fn value(quantity: &str) -> Option<f64> {
    let number = quantity.trim_end_matches(char::is_alphabetic);
    let power = |prefix: &str| ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"].iter().position(|&it| it == prefix);
    let (base, prefix) = match &quantity[number.len()..] {
        "Ki" => (1024_f64, "k"),
        suffix => suffix.strip_suffix('i').map_or((1000.0, suffix), |prefix| (1024.0, prefix)),
    };
    Some(number.parse::<f64>().ok()? * base.powi(power(prefix)? as i32 - 3))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_notation_is_read() {
        for (text, expected) in
            [("250m", 0.25), ("2", 2.0), ("1Ki", 1024.0), ("1.5Mi", 1.5 * MIB), ("2G", 2e9), ("12e3", 12e3)]
        {
            assert_eq!(value(text), Some(expected), "{text}");
        }
    }
}
