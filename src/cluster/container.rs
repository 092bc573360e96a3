//! A pod's containers, by what decides how they log: the image, and the way in which it is launched.

use jiff::Timestamp;
use k8s_openapi::{
    api::core::v1::{self, ContainerStatus, PodSpec, PodStatus},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};

/// The labels in which controllers name the template that a pod was made from.
const REVISION_LABELS: [&str; 3] = ["pod-template-hash", "controller-revision-hash", "rollouts-pod-template-hash"];
/// A longer word with a digit in it is taken for an id, a time or a secret. Shorter ones are levels, as in `-v=4`.
const LONGEST_NUMBER: usize = 2;

/// A container that has started.
#[derive(Clone, Debug, PartialEq)]
pub struct Container {
    /// Its name in the pod.
    pub name: String,
    /// The image that really runs, by digest.
    pub image: String,
    /// How that is run.
    pub launch: Launch,
    /// When its present run began, if it is running.
    pub since: Option<Timestamp>,
}

/// How an image is run. Two launches differ only if both fields do: a restart makes a new revision of the same
/// settings, and webhooks give the pods of one revision settings of their own.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Launch {
    /// The pod's template or, where no label names that, its owner.
    pub revision: String,
    /// A short hash of the command, the arguments and the environment.
    pub settings: u32,
}

impl Container {
    /// The started containers of a pod, running sidecars included.
    pub(super) fn started(metadata: &ObjectMeta, spec: &PodSpec, status: &PodStatus) -> Vec<Self> {
        let sidecars = status.init_container_statuses.iter().flatten().filter(|it| is_running(it));
        let started = status.container_statuses.iter().flatten().chain(sidecars).filter(|it| !it.image_id.is_empty());
        let container = |ContainerStatus { name, image_id, state, .. }: &ContainerStatus| {
            let declared =
                spec.containers.iter().chain(spec.init_containers.iter().flatten()).find(|it| it.name == *name);
            let launch = Launch { revision: revision(metadata), settings: declared.map(settings).unwrap_or_default() };
            let since = state.as_ref().and_then(|state| Some(state.running.as_ref()?.started_at.as_ref()?.0));
            Self { name: name.clone(), image: image_id.clone(), launch, since }
        };
        let mut containers: Vec<_> = started.map(container).collect();
        containers.shrink_to_fit();
        containers
    }
}

fn is_running(container: &ContainerStatus) -> bool {
    container.state.as_ref().is_some_and(|state| state.running.is_some())
}

fn revision(metadata: &ObjectMeta) -> String {
    let label = REVISION_LABELS.iter().find_map(|key| metadata.labels.as_ref()?.get(*key));
    let owner = metadata.owner_references.iter().flatten().find(|owner| owner.controller == Some(true));
    // An owner reference is not validated, so its uid is cut to the length of a label.
    label.or(owner.map(|it| &it.uid)).or(metadata.uid.as_ref()).iter().flat_map(|it| it.chars()).take(63).collect()
}

fn settings(container: &v1::Container) -> u32 {
    let line = container.command.iter().chain(&container.args).flatten().map(|argument| words(argument));
    let variables = container.env.iter().flatten();
    let mut variables: Vec<_> =
        variables.map(|it| (&it.name, it.value.as_deref().map(words), &it.value_from)).collect();
    variables.sort_by_key(|&(name, ..)| name);
    let hash = Sha256::digest(json!([line.collect::<Vec<_>>(), variables, container.env_from]).to_string());
    u32::from_be_bytes([hash[0], hash[1], hash[2], hash[3]])
}

/// The words of a value, without those that change with each deployment and not with what is logged.
fn words(value: &str) -> Vec<&str> {
    let is_stable = |word: &&str| word.len() <= LONGEST_NUMBER || !word.contains(|it: char| it.is_ascii_digit());
    // The separators within a time or a uuid go with it.
    value.split(|it: char| !it.is_alphanumeric() && !"-:.".contains(it)).filter(is_stable).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    fn hash(args: &[&str], env: Value) -> u32 {
        settings(&serde_json::from_value(json!({"name": "main", "args": args, "env": env})).unwrap())
    }

    #[test]
    fn settings_change_with_levels_and_formats_and_not_with_stamps() {
        for (old, new, is_changed) in [
            ("--log-format=text", "--log-format=json", true),
            ("-v=2", "-v=4", true),
            ("0", "1", true),
            ("level=info,port=8080", "level=debug,port=8080", true),
            ("2027-01-02T10:00:00Z", "2027-02-03T11:12:13Z", false),
            ("--commit=3f2a9c1", "--commit=b71e0d4", false),
            ("k8s.job.name=backup-29980800", "k8s.job.name=backup-29980860", false),
        ] {
            let as_variable = |value| hash(&[], json!([{"name": "A", "value": value}]));
            assert_eq!(as_variable(old) != as_variable(new), is_changed, "{new}");
            assert_eq!(hash(&[old], json!([])) != hash(&[new], json!([])), is_changed, "{new}");
        }
    }

    #[test]
    fn a_variable_counts_by_its_name_and_source_and_not_by_its_place() {
        let from = |name, map| json!({"name": name, "valueFrom": {"configMapKeyRef": {"name": map, "key": "k"}}});
        let [a, b] = [from("A", "config-7h2"), from("B", "config-7h2")];
        assert_eq!(hash(&[], json!([a, b])), hash(&[], json!([b, a])));
        assert_ne!(hash(&[], json!([a])), hash(&[], json!([b])));
        assert_ne!(hash(&[], json!([a])), hash(&[], json!([from("A", "config-9k4")])));
    }
}
