//! The open connections of one listener, and which of them must go.
//!
//! A new connection is never refused, since it may be the API server's. An old one makes way.

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
    net::IpAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use tokio_util::sync::CancellationToken;

/// Longer than the API server keeps an idle connection, used or not, so that it does not send on one that is being
/// closed.
pub const IDLE: Duration = Duration::from_secs(120);

/// A stranger is a connection on which no request has succeeded yet.
const MOST_STRANGERS: usize = 512;
/// An address with more strangers than this is taken to flood; the second figure is for one that is being served.
const FLOOD: [usize; 2] = [16, 256];
const MOST_OF_ONE_ADDRESS: usize = 1024;

/// One connection.
pub struct Visitor {
    address: IpAddr,
    is_served: AtomicBool,
    dismissed: CancellationToken,
}

impl Visitor {
    /// Notes that one of its requests has succeeded.
    pub fn served(&self) {
        self.is_served.store(true, Ordering::Relaxed);
    }

    fn is_stranger(&self) -> bool {
        !self.is_served.load(Ordering::Relaxed)
    }
}

/// Oldest first.
#[derive(Default)]
pub struct Visitors(Vec<Arc<Visitor>>);

impl Visitors {
    /// Runs `conversation` with a new visitor from `address`, until it ends or the visitor is dismissed.
    pub fn receive<F>(&mut self, address: IpAddr, conversation: impl FnOnce(Arc<Visitor>) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let visitor = self.admit(address);
        let conversation = tokio::spawn({
            let (conversation, gone) =
                (Box::pin(conversation(visitor.clone())), visitor.dismissed.clone().drop_guard());
            async move {
                conversation.await;
                drop(gone);
            }
        });
        // A task of its own, so that no request has to poll the token and the timer.
        tokio::spawn(async move {
            let is_on_time = tokio::time::timeout(IDLE, visitor.dismissed.cancelled()).await.is_ok();
            if !is_on_time && !visitor.is_stranger() {
                visitor.dismissed.cancelled().await;
            }
            conversation.abort();
        });
    }

    fn admit(&mut self, address: IpAddr) -> Arc<Visitor> {
        self.0.retain(|it| !it.dismissed.is_cancelled());
        if self.0.iter().filter(|it| it.is_stranger()).count() >= MOST_STRANGERS {
            self.dismiss_a_stranger();
        }
        let mut alike = self.0.iter().filter(|it| it.address == address && !it.dismissed.is_cancelled());
        if let (Some(oldest), Some(_)) = (alike.next(), alike.nth(MOST_OF_ONE_ADDRESS - 2)) {
            oldest.dismissed.cancel();
        }
        let visitor = Arc::new(Visitor { address, is_served: false.into(), dismissed: CancellationToken::new() });
        self.0.push(visitor.clone());
        visitor
    }

    /// Closes a stranger, and tells whether there was one: the oldest of the worst flood, or else of an address that
    /// is not being served. When every node's agent comes at once, the API server's new connections are so spared.
    pub fn dismiss_a_stranger(&self) -> bool {
        let (strangers, served): (Vec<_>, Vec<_>) =
            self.0.iter().filter(|it| !it.dismissed.is_cancelled()).partition(|it| it.is_stranger());
        let (served, mut counts) = (HashSet::<_>::from_iter(served.iter().map(|it| it.address)), HashMap::new());
        strangers.iter().for_each(|it| *counts.entry(it.address).or_insert(0_usize) += 1);
        let standing = |address| {
            let is_served = served.contains(&address);
            (Reverse(counts[&address].saturating_sub(FLOOD[usize::from(is_served)])), is_served)
        };
        strangers.into_iter().min_by_key(|it| standing(it.address)).inspect(|it| it.dismissed.cancel()).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const API_SERVER: [u8; 4] = [10, 0, 0, 1];
    const POD: [u8; 4] = [10, 0, 0, 2];

    fn dismissed(visitors: &[Arc<Visitor>]) -> Vec<usize> {
        (0..visitors.len()).filter(|&index| visitors[index].dismissed.is_cancelled()).collect()
    }

    #[test]
    fn a_flood_of_strangers_pushes_out_its_own_oldest() {
        let mut visitors = Visitors::default();
        let others = [visitors.admit(API_SERVER.into()), visitors.admit(POD.into())];
        others[1].served();
        let flood = Vec::from_iter((0..=MOST_STRANGERS).map(|_| visitors.admit(POD.into())));
        assert_eq!((dismissed(&others), dismissed(&flood)), (vec![], vec![0, 1]));
    }

    #[test]
    fn a_crowd_of_agents_pushes_out_none_of_the_api_servers_new_connections() {
        let mut visitors = Visitors::default();
        visitors.admit(API_SERVER.into()).served();
        let burst = Vec::from_iter((0..100).map(|_| visitors.admit(API_SERVER.into())));
        let agents = Vec::from_iter((0..1000_u32).map(|node| visitors.admit(node.to_be_bytes().into())));
        assert_eq!((dismissed(&burst), dismissed(&agents)), (vec![], Vec::from_iter(0..1100 - MOST_STRANGERS)));
    }

    #[test]
    fn one_address_keeps_only_so_many_connections_even_if_they_are_served() {
        let mut visitors = Visitors::default();
        let addresses = [API_SERVER].into_iter().chain([POD; MOST_OF_ONE_ADDRESS + 1]);
        let all = Vec::from_iter(addresses.map(|it| visitors.admit(it.into())).inspect(|it| it.served()));
        assert_eq!(dismissed(&all), [1]);
    }
}
