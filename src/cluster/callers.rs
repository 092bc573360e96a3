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

const REMEMBERED_FOR: Duration = Duration::from_secs(60);
/// Any pod can have valid tokens made, so those that are remembered are bounded too.
const REMEMBERED: usize = 16_384;
/// Made-up tokens cost the API server no more than this many reviews at a time.
const CONCURRENT_REVIEWS: usize = 4;

/// Asks the API server about tokens, and remembers those that passed.
pub struct Callers {
    reviews: Api<TokenReview>,
    known: Mutex<HashMap<String, (UserInfo, Instant)>>,
    turns: Semaphore,
}

impl Callers {
    /// Knows nobody yet.
    pub fn new(client: Client) -> Self {
        Self { reviews: Api::all(client), known: Mutex::default(), turns: Semaphore::new(CONCURRENT_REVIEWS) }
    }

    /// The user whose token this is, if it is valid for the audience `wardkeep`.
    pub async fn identify(&self, token: String) -> kube::Result<Option<UserInfo>> {
        if let Some((user, _)) = self.known.lock().get(&token).filter(|(_, at)| at.elapsed() < REMEMBERED_FOR) {
            return Ok(Some(user.clone()));
        }
        let _turn = self.turns.acquire().await;
        let spec = TokenReviewSpec { token: Some(token.clone()), audiences: Some(vec![names::WARDKEEP.into()]) };
        let review =
            self.reviews.create(&PostParams::default(), &TokenReview { spec, ..TokenReview::default() }).await?;
        let user = review.status.filter(|status| status.authenticated == Some(true)).and_then(|status| status.user);
        let mut known = self.known.lock();
        known.retain(|_, (_, at)| at.elapsed() < REMEMBERED_FOR);
        if let Some(user) = user.clone().filter(|_| known.len() < REMEMBERED) {
            known.insert(token, (user, Instant::now()));
        }
        Ok(user)
    }
}
