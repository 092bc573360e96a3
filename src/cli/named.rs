//! `KIND/NAME`, as kubectl's users write it.

use std::fmt;

use anyhow::Context;
use kube::{Api, Client, ResourceExt};

use super::connection::{list, plain};
use crate::{
    api::TrustProfile,
    domain::{Agent, Workload},
    engine::subject_of,
};

/// An object or an identity.
#[derive(Debug, PartialEq)]
pub struct Named<'a> {
    /// In lower case, with short and plural forms spelt out, and without a final `s`.
    pub kind: String,
    pub name: &'a str,
}

impl<'a> Named<'a> {
    pub fn parse(word: &'a str) -> anyhow::Result<Self> {
        let (kind, name) = word
            .split_once('/')
            .filter(|(kind, name)| !kind.is_empty() && !name.is_empty())
            .with_context(|| format!("{word:?} is not KIND/NAME, such as deployment/web, user/NAME or secret/db"))?;
        let kind = kind.to_lowercase();
        let kind = match kind.split('.').next().unwrap_or_default() {
            "sa" => "serviceaccount",
            "deploy" => "deployment",
            "sts" => "statefulset",
            "ds" => "daemonset",
            "rs" => "replicaset",
            "rc" => "replicationcontroller",
            "cj" => "cronjob",
            "po" => "pod",
            "no" => "node",
            "ns" => "namespace",
            "cm" => "configmap",
            "pvc" => "persistentvolumeclaim",
            "policy" | "policies" | "riskpolicies" => "riskpolicy",
            "profile" | "profiles" => "trustprofile",
            other => other.trim_end_matches('s'),
        };
        Ok(Self { kind: kind.to_owned(), name })
    }

    /// The name under which the gate knows it, if it is an identity.
    pub fn identity(&self, namespace: &str) -> Option<String> {
        match self.kind.as_str() {
            "user" => Some(subject_of(self.name).to_owned()),
            "serviceaccount" => Some(Agent::service_account_name(namespace, self.name)),
            _ => None,
        }
    }

    /// The profile that it is, or is the subject of.
    pub async fn profile(&self, client: &Client, namespace: &str) -> anyhow::Result<TrustProfile> {
        let found = self.among(profiles(client, namespace).await?).pop();
        found.with_context(|| format!("{self} has no TrustProfile in namespace {namespace}"))
    }

    /// Those of `profiles` that it is, or is the subject of.
    pub fn among(&self, mut profiles: Vec<TrustProfile>) -> Vec<TrustProfile> {
        profiles.retain(|profile| {
            let subject = &profile.spec.subject;
            subject.name == self.name && subject.kind.to_lowercase().trim_end_matches('s') == self.kind
                || self.kind == "trustprofile" && profile.name_any() == self.name
        });
        profiles
    }
}

impl fmt::Display for Named<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind, self.name)
    }
}

/// The word that names `workload` within its namespace.
pub fn word(workload: &Workload) -> String {
    format!("{}/{}", workload.kind.to_lowercase(), workload.name)
}

/// The profiles in one namespace.
pub async fn profiles(client: &Client, namespace: &str) -> anyhow::Result<Vec<TrustProfile>> {
    list(Api::namespaced(client.clone(), namespace), "", |it| it).await.map_err(plain)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kubectls_spellings_name_one_kind() {
        for word in ["deploy/web", "Deployment/web", "deployments.apps/web"] {
            assert_eq!(Named::parse(word).unwrap().to_string(), "deployment/web");
        }
        assert_eq!(Named::parse("riskpolicies.wardkeep.dev/p").unwrap().kind, "riskpolicy");
        assert_eq!(Named::parse("user/a/b").unwrap().identity("n").unwrap(), "a/b");
        assert!(Named::parse("web").is_err() && Named::parse("pod/").is_err());
    }
}
