//! Tells a caller why its request failed.

use http::StatusCode;
use warp::{
    Rejection, Reply,
    reply::{Response, with_status},
};

/// A rejection that the caller is told of, by [`explain`].
#[derive(Clone, Debug)]
pub struct Refusal(pub StatusCode, pub String);

impl warp::reject::Reject for Refusal {}

/// Recovers from a [`Refusal`].
pub async fn explain(rejection: Rejection) -> Result<Response, Rejection> {
    rejection.find().cloned().map(|Refusal(status, why)| failure(status, why)).ok_or(rejection)
}

/// An answer that says why a request failed.
pub fn failure(status: StatusCode, why: impl ToString) -> Response {
    with_status(why.to_string(), status).into_response()
}
