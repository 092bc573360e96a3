//! Fingerprints, which stand in the history for names, and the families that generated names fall into.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::subject::home_of;
use crate::domain::{DataKind, DataObject, Verb, Workload};

/// 48 bits of SHA-256. Whoever can name a Secret could collide with a shorter or weaker hash at will.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Key([u8; 6]);

impl Key {
    fn of(sort: &str, parts: &[&str]) -> Self {
        let mut hasher = Sha256::new_with_prefix(sort);
        for part in parts {
            hasher.update([0]);
            hasher.update(part);
        }
        Self(*hasher.finalize().first_chunk().expect("a digest has 32 bytes"))
    }

    fn scoped(sort: &str, kind: DataKind, namespace: Option<&str>, name: Option<&str>) -> Self {
        let kind = match kind {
            DataKind::Secrets => "s",
            DataKind::ConfigMaps => "c",
            DataKind::PersistentVolumeClaims => "p",
            DataKind::ServiceAccounts => "a",
            DataKind::Users => "u",
            DataKind::Groups => "g",
        };
        Self::of(sort, &[kind, namespace.unwrap_or_default(), name.unwrap_or_default()])
    }

    pub fn subject(name: &str) -> Self {
        Self::of("subject", &[name])
    }

    /// The namespace that the subject of this name belongs to.
    pub fn home(subject: &str) -> Option<Self> {
        home_of(subject).map(|namespace| Self::of("home", &[namespace]))
    }

    /// Changing the code of a workload, which reaches all that it holds.
    pub fn redeploy(workload: &Workload) -> Self {
        Self::of("redeploy", &[&workload.namespace, &workload.kind, &workload.name])
    }

    pub fn namespace(object: &DataObject) -> Self {
        Self::of("namespace", &[object.namespace.as_deref().unwrap_or_default()])
    }

    /// What is remembered when `object` is used. All revisions of a Helm release are one object.
    pub fn object(object: &DataObject, verb: Verb) -> Self {
        let sort = match (verb, &object.namespace, &object.name) {
            (Verb::Write, _, None) => "purge",
            (Verb::Watch, Some(_), None) => "watch",
            _ => "object",
        };
        Self::scoped(sort, object.kind, object.namespace.as_deref(), object.name.as_deref().map(without_revision))
    }

    /// The list of everything in the namespace of `object`.
    pub fn listing(object: &DataObject) -> Self {
        Self::scoped("object", object.kind, object.namespace.as_deref(), None)
    }

    /// The wider habits that include `object`.
    ///
    /// Listing a namespace does not include reading its Secrets one by one: people list to see names.
    pub fn covering(object: &DataObject) -> impl Iterator<Item = Self> {
        let (namespace, name) = (object.namespace.as_deref(), object.name.as_deref());
        let release = name.is_some_and(|name| name.starts_with(DataObject::HELM_PREFIX));
        [
            Some(("object", None, None)),
            Some(("watch", namespace, None)),
            (release || name.is_none()).then_some(("object", namespace, None)),
            release.then_some(("object", namespace, Some(DataObject::HELM_RELEASES))),
        ]
        .into_iter()
        .flatten()
        .map(|(sort, namespace, name)| Self::scoped(sort, object.kind, namespace, name))
    }

    /// What `object` shares with those that differ only in numbers and hashes, if it has any.
    pub fn family(object: &DataObject) -> Option<Self> {
        let parts = [object.namespace.as_deref(), object.name.as_deref().map(without_revision)];
        parts.iter().flatten().flat_map(|part| words(part)).any(varies).then(|| {
            let [namespace, name] = parts.map(|part| part.map(stem));
            Self::scoped("family", object.kind, namespace.as_deref(), name.as_deref())
        })
    }

    /// What a name that ends in a hash or a date shares with those that a tool will replace it with.
    pub fn lineage(object: &DataObject) -> Option<Self> {
        let (base, suffix) = object.name.as_deref()?.rsplit_once(['-', '.'])?;
        let shortest = if suffix.bytes().all(|it| it.is_ascii_digit()) { 8 } else { 5 };
        (varies(suffix) && suffix.len() >= shortest)
            .then(|| Self::scoped("lineage", object.kind, object.namespace.as_deref(), Some(base)))
    }

    /// Enough of the key to tell a few dozen apart.
    pub fn short(self) -> u16 {
        u16::from_le_bytes([self.0[0], self.0[1]])
    }
}

fn without_revision(name: &str) -> &str {
    match name.rsplit_once(".v") {
        Some((release, _)) if release.starts_with(DataObject::HELM_PREFIX) => release,
        _ => name,
    }
}

fn words(name: &str) -> impl Iterator<Item = &str> {
    name.split(['-', '.'])
}

/// Kubernetes and Kustomize leave vowels out of their suffixes, so some have no digit either.
fn varies(word: &str) -> bool {
    word.contains(|it: char| it.is_ascii_digit()) || word.len() >= 5 && !word.contains(['a', 'e', 'i', 'o', 'u'])
}

fn stem(name: &str) -> String {
    words(name).flat_map(|word| [if varies(word) { "*" } else { word }, "-"]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn secret(name: &str) -> DataObject {
        DataObject::named(DataKind::Secrets, "shop", name)
    }

    #[test]
    fn revisions_of_a_helm_release_are_one_object() {
        let key = |name| Key::object(&secret(name), Verb::Get);
        assert_eq!(key("sh.helm.release.v1.web.v1"), key("sh.helm.release.v1.web.v27"));
        assert_ne!(key("sh.helm.release.v1.web.v1"), key("sh.helm.release.v1.vault.v1"));
        assert_ne!(key("token.v1"), key("token.v2"));
    }

    #[test]
    fn names_that_differ_in_a_hash_are_one_family() {
        let family = |name| Key::family(&secret(name));
        assert_eq!(family("db-7f9c8d6b5k"), family("db-hgtmkbcfdg"));
        assert_ne!(family("db-7f9c8d6b5k"), family("api-7f9c8d6b5k"));
        assert_eq!(family("db-password"), None);
    }

    #[test]
    fn only_a_hash_or_a_date_makes_a_lineage() {
        let lineage = |name| Key::lineage(&secret(name));
        assert_eq!(lineage("db-1-7f9c8d6b5k"), lineage("db-1-20270102"));
        assert_ne!(lineage("db-1-7f9c8d6b5k"), lineage("db-2-7f9c8d6b5k"));
        assert_eq!(lineage("loot-00012"), None);
    }

    #[test]
    fn keys_are_the_same_in_every_version() {
        assert_eq!(Key::subject("alice").0, [172, 253, 57, 46, 16, 179]);
    }
}
