//! The endpoint that agents report to. An agent speaks only for the node that its token is bound to.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use http::StatusCode;
use jiff::Timestamp;
use k8s_openapi::api::authentication::v1::{TokenReview, TokenReviewSpec};
use kube::{Api, api::PostParams};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use warp::{Filter, Rejection, Reply, reject::Reject, reply::Response};

use super::{Trust, ledger::Ledger};
use crate::{
    api::whole_seconds,
    cluster::{POD_NAME_CLAIM, names, protocol, serve},
    domain::Agent,
};

const REMEMBERED_FOR: Duration = Duration::from_secs(60);
/// Made-up tokens cost the API server no more than this many reviews at a time.
const CONCURRENT_REVIEWS: usize = 4;

struct Intake {
    trust: Arc<Trust>,
    /// The node of each token that passed, and when it did.
    nodes: Mutex<HashMap<String, (String, Instant)>>,
    reviews: Semaphore,
}

#[derive(Clone, Debug)]
struct Refusal(StatusCode, String);

impl Reject for Refusal {}

impl Refusal {
    fn because<E: ToString>(status: StatusCode) -> impl Fn(E) -> Self {
        move |why| Self(status, why.to_string())
    }
}

pub fn routes(trust: Arc<Trust>) -> serve::Routes {
    let intake = Arc::new(Intake { trust, nodes: Mutex::default(), reviews: Semaphore::new(CONCURRENT_REVIEWS) });
    let intake = warp::any().map(move || intake.clone());
    let node = intake
        .clone()
        .and(serve::bearer())
        .and_then(async |intake: Arc<Intake>, token: String| intake.node_of(token).await.map_err(Rejection::from));
    let answer =
        async |call: String, node: String, body: Bytes, intake: Arc<Intake>| match format!("agent/{call}").as_str() {
            protocol::SYNC => intake.sync(&node, &body).await.map_err(Rejection::from),
            protocol::MODEL => intake.model(&node, &body).await.map_err(Rejection::from),
            _ => Err(warp::reject()),
        };
    let explain = async |rejection: Rejection| match rejection.find::<Refusal>().cloned() {
        Some(Refusal(status, why)) => Ok(serve::failure(status, why)),
        None => Err(rejection),
    };
    warp::path!("agent" / String)
        .and(node)
        .and(serve::body())
        .and(intake)
        .and_then(answer)
        .recover(explain)
        .unify()
        .boxed()
}

impl Intake {
    async fn node_of(&self, token: String) -> Result<String, Refusal> {
        if let Some((node, _)) = self.nodes.lock().get(&token).filter(|(_, at)| at.elapsed() < REMEMBERED_FOR) {
            return Ok(node.clone());
        }
        let _turn = self.reviews.acquire().await;
        let operator = &self.trust.operator;
        let spec = TokenReviewSpec { token: Some(token.clone()), audiences: Some(vec![names::WARDKEEP.into()]) };
        let reviews = Api::all(operator.process.client.clone());
        let review = reviews.create(&PostParams::default(), &TokenReview { spec, ..TokenReview::default() }).await;
        let status = review.map_err(Refusal::because(StatusCode::BAD_GATEWAY))?.status;

        let namespace = &operator.process.namespace;
        let node = || {
            let user = status.filter(|status| status.authenticated == Some(true))?.user?;
            user.username.filter(|name| *name == Agent::service_account_name(namespace, names::AGENT))?;
            operator.context.pods.get(namespace, user.extra?.get(POD_NAME_CLAIM)?.first()?)?.node.clone()
        };
        let node =
            node().ok_or("not a token of a scheduled agent pod").map_err(Refusal::because(StatusCode::UNAUTHORIZED))?;
        let mut nodes = self.nodes.lock();
        nodes.retain(|_, (_, at)| at.elapsed() < REMEMBERED_FOR);
        nodes.insert(token, (node.clone(), Instant::now()));
        Ok(node)
    }

    async fn sync(&self, node: &str, body: &[u8]) -> Result<Response, Refusal> {
        let reports = serde_json::from_slice(body).map_err(Refusal::because(StatusCode::BAD_REQUEST))?;
        let assignments = self.ledger(|ledger| ledger.sync(node, reports, whole_seconds(Timestamp::now()))).await?;
        Ok(warp::reply::json(&assignments).into_response())
    }

    async fn model(&self, node: &str, body: &[u8]) -> Result<Response, Refusal> {
        let container = serde_json::from_slice(body).map_err(Refusal::because(StatusCode::BAD_REQUEST))?;
        let stream = self.ledger(|ledger| ledger.stream_on(node, &container).cloned()).await?;
        let stream = stream.ok_or("no such container on this node").map_err(Refusal::because(StatusCode::FORBIDDEN))?;
        Ok(self.trust.models.fetch(&stream).await.map_err(Refusal::because(StatusCode::BAD_GATEWAY))?.into_response())
    }

    async fn ledger<T>(&self, work: impl FnOnce(&mut Ledger) -> T) -> Result<T, Refusal> {
        let done = self.trust.ledger.lock().await.as_mut().filter(|_| self.trust.operator.holds_lease()).map(work);
        done.ok_or("this replica does not lead").map_err(Refusal::because(StatusCode::MISDIRECTED_REQUEST))
    }
}
