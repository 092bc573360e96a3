//! The question that a door puts to the gate.

use crate::domain::{AccessRequest, Agent, Answer, DataObject, TrustState};

/// A request, and what its door knows of it.
#[derive(Clone, Copy)]
pub struct Inquiry<'a> {
    /// The request. Under impersonation its agent is the one impersonated.
    pub request: &'a AccessRequest,
    /// Who really made it, under impersonation.
    pub impersonator: Option<&'a Agent>,
    /// The trust of the calling pod, when a pod-bound token asks.
    pub caller_trust: Option<TrustState>,
    /// What the API server answered.
    pub answer: Answer,
    /// What the pod that is entered, or the workload that is changed, is known to hold already.
    pub held: &'a [DataObject],
    /// Why habit says nothing of this request, so that only decoys and grants apply.
    pub excuse: Option<&'static str>,
    /// Whether reasons are wanted even for what the classifier allows. A door shows none, and spares the words.
    pub is_verbose: bool,
}

impl<'a> Inquiry<'a> {
    /// A request that is yet to be served, of which nothing more is known.
    pub fn of(request: &'a AccessRequest) -> Self {
        Self {
            request,
            impersonator: None,
            caller_trust: None,
            answer: Answer::Served,
            held: &[],
            excuse: None,
            is_verbose: false,
        }
    }
}
