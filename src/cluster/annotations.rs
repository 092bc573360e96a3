//! The trust that is written on pods and workloads. It is a copy for people; a TrustProfile's status is the authority.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::{Value, json};

use crate::domain::Standing;

const STATE: &str = "wardkeep.dev/trust-state";
const SCORE: &str = "wardkeep.dev/trust-score";

/// The two annotations as found, whoever wrote them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Annotations {
    state: Option<String>,
    score: Option<String>,
}

impl Annotations {
    /// What an object carries.
    pub fn on(metadata: &ObjectMeta) -> Self {
        let get = |key| metadata.annotations.as_ref().and_then(|all| all.get(key)).cloned();
        Self { state: get(STATE), score: get(SCORE) }
    }

    /// What an object of this standing should carry, given that it carries `self`.
    pub fn updated(&self, standing: Standing) -> Self {
        let same_state = self.state.as_deref() == Some(&standing.state.to_string());
        let score = self.score.as_ref().and_then(|score| score.parse::<u8>().ok()).map(Into::into);
        let shown = standing.steadied(same_state.then_some(Standing { state: standing.state, score }));
        Self { state: Some(shown.state.to_string()), score: shown.score.map(|score| score.to_string()) }
    }

    /// The merge patch that makes an object carry exactly these.
    pub fn patch(&self) -> Value {
        json!({"metadata": {"annotations": {STATE: self.state, SCORE: self.score}}})
    }
}
