//! Plumbing that the operator, the webhooks, the agent and the extender share.

mod annotations;
mod background;
mod cache;
mod callers;
mod certificates;
pub mod constraints;
mod container;
mod coverage;
pub mod decisions;
mod docket;
mod events;
mod issued;
mod knowledge;
mod link;
pub mod names;
mod pod;
mod process;
mod profiles;
pub mod protocol;
pub mod quantity;
mod risk;
pub mod serve;
mod serving;
pub mod shield;
mod store;
mod tolerant;
mod uplink;

pub use annotations::Annotations;
pub use background::in_background;
pub use cache::{Cache, WATCH_SECONDS};
pub use callers::{Caller, Callers};
pub use certificates::{Authority, Keyring, Token, validity};
pub use container::{Container, Launch};
pub use coverage::Coverage;
pub use docket::{Case, Docket};
pub use events::Events;
pub use issued::{Issued, webhooks_trust};
pub use knowledge::KnowledgeStore;
pub use link::Link;
pub use pod::{ListedPod, Phase, PodView};
pub use process::{Process, every, metric};
pub use profiles::Profiles;
pub use risk::{RiskFactors, is_untrusted_node};
pub use serving::Serving;
pub use store::{Kind, Store, UNREADABLE_LABEL, WHY, applying};
pub use tolerant::Tolerant;
pub use uplink::Uplink;

/// The key, in an authenticated user's extras, of the pod that its token is bound to.
pub const POD_NAME_CLAIM: &str = "authentication.kubernetes.io/pod-name";

/// A `wardkeep` command for a message, safe to paste into a shell whatever its arguments hold.
pub fn command<'a>(arguments: impl IntoIterator<Item = &'a str>) -> String {
    let words = ["wardkeep"].into_iter().chain(arguments);
    shlex::Quoter::new().allow_nul(true).join(words).expect("only a NUL can be refused")
}
