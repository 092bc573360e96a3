//! What a request through `nodes/proxy` asks of the kubelet.

/// The kubelet's endpoints that lead into a container.
pub const ENTRANCES: [&str; 5] = ["exec", "run", "attach", "portForward", "checkpoint"];

/// Where a path leads.
#[derive(Debug, PartialEq)]
pub enum Entry<'a> {
    /// Into this pod.
    Pod {
        /// Its namespace.
        namespace: &'a str,
        /// Its name.
        name: &'a str,
    },
    /// Into some pod, but the path is disguised.
    Unclear,
}

/// The pod that `path` enters, if any. Metrics, logs and the like enter none.
pub fn pod_of(path: &str) -> Option<Entry<'_>> {
    let path = path.split('?').next().unwrap_or_default();
    let segments: Vec<_> = path.split('/').filter(|segment| !segment.is_empty()).collect();
    match segments[..] {
        _ if path.contains('%') || segments.iter().any(|segment| matches!(*segment, "." | "..")) => {
            Some(Entry::Unclear)
        }
        [entrance, namespace, name, ..] if ENTRANCES.contains(&entrance) => Some(Entry::Pod { namespace, name }),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_way_into_a_container_is_an_entry() {
        assert_eq!(pod_of("//run/shop/web-0/main?cmd=id"), Some(Entry::Pod { namespace: "shop", name: "web-0" }));
        assert_eq!(pod_of("/metrics/cadvisor"), None);
        assert_eq!(pod_of("/containerLogs/run/exec/main"), None);
        assert_eq!(pod_of("/metrics/../exec/shop/web-0/main"), Some(Entry::Unclear));
        assert_eq!(pod_of("/%65xec/shop/web-0/main"), Some(Entry::Unclear));
    }
}
