//! Who holds a ServiceAccount token that was made for Wardkeep.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use k8s_openapi::api::authentication::v1::{TokenReview, TokenReviewSpec, UserInfo};
use kube::{Api, Client, api::PostParams};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::names;

const BELIEVED_FOR: Duration = Duration::from_secs(60);
const REMEMBERED_FOR: Duration = Duration::from_secs(180);
/// One token for each node of the largest cluster, while all are being replaced.
const REMEMBERED: usize = 16_384;
/// Made-up tokens cost the API server no more than this many reviews at a time.
const CONCURRENT_REVIEWS: usize = 4;

/// Whose a token is.
#[derive(Debug)]
pub enum Caller {
    /// That of one of the users who are listened to.
    Expected(Box<UserInfo>),
    /// That of the user with this name, who is not.
    Other(String),
    /// It is not valid for the audience `wardkeep`.
    Nobody,
}

/// Asks the API server about tokens, and remembers those of the expected users. Any pod can have others made.
pub struct Callers {
    reviews: Api<TokenReview>,
    expected: Vec<String>,
    known: Mutex<HashMap<String, (Box<UserInfo>, Instant)>>,
    /// A token that has passed before does not queue behind a flood of made-up ones.
    renewals: Semaphore,
    strangers: Semaphore,
}

impl Callers {
    /// Listens to the users with the names in `expected`.
    pub fn new(client: Client, expected: Vec<String>) -> Self {
        let [renewals, strangers] = [CONCURRENT_REVIEWS; 2].map(Semaphore::new);
        Self { reviews: Api::all(client), expected, known: Mutex::default(), renewals, strangers }
    }

    /// Finds out whose `token` is.
    pub async fn identify(&self, token: String) -> kube::Result<Caller> {
        let queue = match self.known.lock().get(&token) {
            Some((user, at)) if at.elapsed() < BELIEVED_FOR => return Ok(Caller::Expected(user.clone())),
            Some(_) => &self.renewals,
            None => &self.strangers,
        };
        let _turn = queue.acquire().await;
        let caller = self.review(token.clone()).await?;
        let mut known = self.known.lock();
        known.remove(&token);
        if let Caller::Expected(user) = &caller {
            known.retain(|_, (_, at)| at.elapsed() < REMEMBERED_FOR);
            if known.len() < REMEMBERED {
                known.insert(token, (user.clone(), Instant::now()));
            }
        }
        Ok(caller)
    }

    async fn review(&self, token: String) -> kube::Result<Caller> {
        let spec = TokenReviewSpec { token: Some(token), audiences: Some(vec![names::WARDKEEP.into()]) };
        let review = self.reviews.create(&PostParams::default(), &TokenReview { spec, ..Default::default() }).await?;
        Ok(match review.status.filter(|status| status.authenticated == Some(true)).and_then(|status| status.user) {
            Some(user) if user.username.iter().any(|name| self.expected.contains(name)) => {
                Caller::Expected(user.into())
            }
            Some(user) => Caller::Other(user.username.unwrap_or_default()),
            None => Caller::Nobody,
        })
    }
}
