//! The endpoint that agents report to. An agent speaks only for the node that its token is bound to.

use std::sync::Arc;

use bytes::Bytes;
use http::StatusCode;
use jiff::Timestamp;
use warp::{Filter, Rejection, Reply, reply::Response};

use super::{Trust, ledger::Ledger};
use crate::{
    api::whole_seconds,
    cluster::{
        Caller, Callers, POD_NAME_CLAIM, Process, names, protocol,
        serve::{self, Refusal},
    },
    domain::Agent,
};

struct Intake {
    trust: Arc<Trust>,
    callers: Callers,
}

fn refusal<E: ToString>(status: StatusCode) -> impl Fn(E) -> Refusal {
    move |why| Refusal(status, why.to_string())
}

pub fn routes(trust: Arc<Trust>) -> serve::Routes {
    let Process { client, namespace, .. } = &trust.operator.process;
    let callers = Callers::new(client.clone(), vec![Agent::service_account_name(namespace, names::AGENT)]);
    let intake = Arc::new(Intake { callers, trust });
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
    warp::path!("agent" / String)
        .and(node)
        .and(serve::body())
        .and(intake)
        .and_then(answer)
        .recover(serve::explain)
        .unify()
        .boxed()
}

impl Intake {
    async fn node_of(&self, token: String) -> Result<String, Refusal> {
        let operator = &self.trust.operator;
        let pod = |name: &String| operator.context.pods.get(&operator.process.namespace, name);
        let node = match self.callers.identify(token).await.map_err(refusal(StatusCode::BAD_GATEWAY))? {
            Caller::Expected(user) => {
                user.extra.and_then(|extra| pod(extra.get(POD_NAME_CLAIM)?.first()?)?.node.clone())
            }
            Caller::Other(_) | Caller::Nobody => None,
        };
        node.ok_or("not a token of a scheduled agent pod").map_err(refusal(StatusCode::UNAUTHORIZED))
    }

    async fn sync(&self, node: &str, body: &[u8]) -> Result<Response, Refusal> {
        let reports = serde_json::from_slice(body).map_err(refusal(StatusCode::BAD_REQUEST))?;
        let assignments = self.ledger(|ledger| ledger.sync(node, reports, whole_seconds(Timestamp::now()))).await?;
        Ok(warp::reply::json(&assignments).into_response())
    }

    async fn model(&self, node: &str, body: &[u8]) -> Result<Response, Refusal> {
        let container = serde_json::from_slice(body).map_err(refusal(StatusCode::BAD_REQUEST))?;
        let stream = self.ledger(|ledger| ledger.stream_on(node, &container).cloned()).await?;
        let stream = stream.ok_or("no such container on this node").map_err(refusal(StatusCode::FORBIDDEN))?;
        Ok(self.trust.models.fetch(&stream).await.map_err(refusal(StatusCode::BAD_GATEWAY))?.into_response())
    }

    async fn ledger<T>(&self, work: impl FnOnce(&mut Ledger) -> T) -> Result<T, Refusal> {
        let done = self.trust.ledger.lock().await.as_mut().filter(|_| self.trust.operator.holds_lease()).map(work);
        done.ok_or("this replica does not lead").map_err(refusal(StatusCode::MISDIRECTED_REQUEST))
    }
}
