//! The parts of a request to the API server that read alike in a review and in an audit event.

use std::{borrow::Cow, ops::Deref};

use serde::{Deserialize, Serialize};

use crate::domain::Agent;

/// The label selector with which Helm lists its releases.
pub const HELM_SELECTOR: &str = "owner=helm";
/// The type of a Secret that the token controller fills with a token.
pub const LEGACY_TOKEN: &str = "kubernetes.io/service-account-token";
/// The annotation by which such a Secret names its ServiceAccount.
pub const TOKEN_ACCOUNT: &str = "kubernetes.io/service-account.name";

/// A string that is copied only if it has escapes. Serde borrows a bare `Cow` only, not one in an `Option`.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

impl Deref for Text<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl std::borrow::Borrow<str> for Text<'_> {
    fn borrow(&self) -> &str {
        self
    }
}

impl<'a> From<&'a str> for Text<'a> {
    fn from(text: &'a str) -> Self {
        Self(text.into())
    }
}

impl From<String> for Text<'_> {
    fn from(text: String) -> Self {
        Self(text.into())
    }
}

/// Whom the API server authenticated.
#[derive(Default, Deserialize, Serialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct User<'a> {
    /// Its name.
    pub username: Text<'a>,
    /// Its groups.
    pub groups: Option<Vec<Text<'a>>>,
    /// What else its credential tells.
    pub extra: Option<Extra<'a>>,
}

/// The claims of a token that the gate reads.
#[derive(Default, Deserialize, Serialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct Extra<'a> {
    /// The pod that the token is bound to.
    #[serde(rename = "authentication.kubernetes.io/pod-name")]
    pub pod: Vec<Text<'a>>,
}

impl User<'_> {
    /// The user, as the gate knows it.
    pub fn agent(&self) -> Agent {
        let groups = self.groups.iter().flatten().map(|group| String::from(&**group)).collect();
        Agent { name: String::from(&*self.username), groups }
    }

    /// The name of the pod that its token is bound to.
    pub fn pod(&self) -> Option<&str> {
        Some(self.extra.as_ref()?.pod.first()?)
    }
}
